"""Exports a fingerspelling model to ONNX, to TFLite, or as a Kaggle submission."""
