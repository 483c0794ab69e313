"""Microphones, through PortAudio in a process of its own."""
