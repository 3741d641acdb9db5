"""Runs a model, one node at a time, so that any earlier state can be reached again by replay."""
