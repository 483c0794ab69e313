"""`earmark train`, `explore` and `export`: from a user's recordings to a model folder."""
