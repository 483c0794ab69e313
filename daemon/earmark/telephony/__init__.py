"""The switches' wire protocols: messages in, signals out. Nothing here knows a socket, a clock or a thread."""
