"""The daemon as a whole: its start, reload and stop, systemd, and `earmark doctor`."""
