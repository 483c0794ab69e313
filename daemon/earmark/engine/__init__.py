"""Samples in, events out. Time is counted in samples, and nothing here opens a socket or reads a clock."""
