"""Audio in: calls, microphones, files and URLs."""
