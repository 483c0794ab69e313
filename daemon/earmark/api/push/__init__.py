"""Streams that a program pushes samples into, whether the models run in its process or in a daemon."""
