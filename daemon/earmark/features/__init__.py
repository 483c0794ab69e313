"""What the models are given: mel spectra, MFCCs and pitch."""
