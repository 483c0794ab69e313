"""Which audio is the caller's speech: voice activity, and the echo of what was played to them."""
