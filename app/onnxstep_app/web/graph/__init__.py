"""The graph pane: what the canvas draws, and the requests that it makes."""
