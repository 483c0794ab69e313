"""Adapts Whisper to short windows of telephone speech."""
