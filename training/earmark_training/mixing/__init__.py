"""Fits the model that finds English words in Urdu and Hindi."""
