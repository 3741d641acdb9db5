"""What-if runs: parts of a model on other values, and what that does to the outputs."""
