"""Gender and age, from the recurrent voice model and from the language model."""
