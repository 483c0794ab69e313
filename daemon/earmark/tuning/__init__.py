"""Finds the priors and decision settings that suit a switch's own calls."""
