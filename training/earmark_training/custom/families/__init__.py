"""The kinds of model that can be trained. Each ends as an ONNX graph that `earmark.custom` runs."""
