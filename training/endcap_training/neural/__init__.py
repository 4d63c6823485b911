"""The training loop of the neural models, and their export to ONNX."""
