"""Loads a real daemon with telephone calls, to see how many this machine can carry."""
