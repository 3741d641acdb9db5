"""Compares our run with another side's, and names the nodes to blame."""
