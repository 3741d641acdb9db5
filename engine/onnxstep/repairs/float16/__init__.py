"""What a low precision breaks in a model, and which nodes to keep in float32."""
