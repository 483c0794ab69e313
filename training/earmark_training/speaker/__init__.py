"""The speaker model: Resemblyzer's LSTM, a spectral network beside it, and a projection of both."""
