"""The Precision menu and tab, and precision on the graph and in the inspector."""
