"""Worker processes, each with an engine of its own, so that more cores serve more calls."""
