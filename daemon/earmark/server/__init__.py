"""The daemon: the engine on an event loop, behind HTTP, WebSocket and ZeroMQ."""
