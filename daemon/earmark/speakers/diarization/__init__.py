"""Who speaks when, within one stream."""
