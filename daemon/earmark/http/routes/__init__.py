"""The HTTP and WebSocket endpoints, a module for each subject."""
