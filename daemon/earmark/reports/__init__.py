"""Recordings' events as documents, for `earmark classify` and `POST /v1/classify` alike."""
