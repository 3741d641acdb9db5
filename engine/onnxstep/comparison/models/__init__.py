"""A second model as the other side of a comparison."""
