"""Word vectors and ONNX encoders."""
