"""What all models share: cards, downloads, calibration, and the one way to run a graph."""
