"""Trains the shipped voice model: speech, gender, age and a voice embedding."""
