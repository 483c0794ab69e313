"""What every package may use: units, safe text and files, and the types of settings."""
