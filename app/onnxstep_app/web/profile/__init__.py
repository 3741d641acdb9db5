"""The Profile tab, and what a profile adds to the graph and the inspector."""
