"""Setting Earmark up as a service: its systemd unit, and the checks of `earmark doctor`."""
