"""Adapts Whisper to short looks at telephone speech."""
