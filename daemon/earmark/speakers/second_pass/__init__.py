"""A recording's voices, heard again at its end with a stronger embedding than live calls can afford."""
