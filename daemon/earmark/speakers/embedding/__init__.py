"""The speaker models, which turn speech into embeddings."""
