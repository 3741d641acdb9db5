"""Small models with real inputs and outputs, to take away."""
