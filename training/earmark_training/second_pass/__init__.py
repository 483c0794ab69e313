"""Fits the second pass over a recording's voices."""
