"""Fits the diarization model on spliced conversations."""
