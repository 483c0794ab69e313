"""Manifests: tables of labelled recordings."""
