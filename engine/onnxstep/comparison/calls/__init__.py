"""Comparing a run of many calls: all calls by their outputs, and a few node by node."""
