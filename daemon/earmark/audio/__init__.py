"""Bytes and files in, mono samples at the engine's rate out."""
