"""Language identification: the models, and the hidden Markov model that joins their scores."""
