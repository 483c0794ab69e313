"""Decisions, turns and the state of each source, for an MQTT broker. docs/mqtt.md has the topics."""
