"""The parts of the page around the graph and the inspector."""
