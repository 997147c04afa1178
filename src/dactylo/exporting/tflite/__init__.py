"""Translating an ONNX graph into a TFLite file, operator by operator."""
