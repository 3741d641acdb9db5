"""Where a model spends its time and memory, in our executor and in onnxruntime."""
