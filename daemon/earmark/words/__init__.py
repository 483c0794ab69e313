"""What was said: transcripts, and requests for a language."""
