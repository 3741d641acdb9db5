"""The com.microsoft operators, which onnxruntime's optimisers, quantisers and builders write.

onnx has no schemas for them, so their attributes' defaults are in the kernels' signatures.
"""

DOMAIN = "com.microsoft"
