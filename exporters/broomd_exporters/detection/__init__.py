"""Trainers for the detection methods: arrays in, ONNX out."""
