"""Searches for a model that works. The plural leaves `onnxstep.repair` free for a function."""
