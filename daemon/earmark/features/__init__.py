"""What the models hear: mel spectra, MFCCs and pitch, computed hop by hop for many streams at once."""
