"""The right-hand pane: a node or the model, and any tensor."""
