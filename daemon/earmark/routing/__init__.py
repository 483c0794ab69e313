"""The rules that turn a decision into the name of a route."""
