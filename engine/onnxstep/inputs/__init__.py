"""What a model is fed: inputs that are read, matched, converted or generated."""
