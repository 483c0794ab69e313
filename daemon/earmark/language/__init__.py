"""Language, from short looks by Whisper."""
