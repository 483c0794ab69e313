"""Runs the models that users train. docs/your-own-models.md describes them."""
