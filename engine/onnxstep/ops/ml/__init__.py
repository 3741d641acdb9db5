"""The ai.onnx.ml domain: what scikit-learn, XGBoost and LightGBM export."""
