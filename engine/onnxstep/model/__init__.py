"""A model as a frozen graph with lazy weights."""
