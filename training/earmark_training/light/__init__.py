"""Distils Whisper into a small recurrent model of language."""
