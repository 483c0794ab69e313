"""Fuzz targets for every parser that Earmark has of its own. docs/service.md says how to run them."""
