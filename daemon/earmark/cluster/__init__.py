"""Joins several daemons through NATS. A daemon that works alone imports only the settings from here."""
