"""The same model on each row alone, or without its padding, as the other side."""
