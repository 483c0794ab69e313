"""Events out: subscribers, ZeroMQ and webhooks."""
