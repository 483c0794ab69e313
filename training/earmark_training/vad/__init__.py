"""Trains the voice activity model."""
