"""Fuzz targets for every parser that Earmark has of its own. docs/contributing.md says how to run them."""
