"""Measures the engine on labelled recordings. docs/accuracy.md defines each figure."""
