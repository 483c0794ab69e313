"""Runs the engine in real time, on the daemon's event loop."""
