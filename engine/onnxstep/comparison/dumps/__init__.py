"""Saved activations as the other side of a comparison."""
