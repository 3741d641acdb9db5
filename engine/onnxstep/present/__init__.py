"""Each result described once, for the terminal, a notebook, the report and the page to draw."""
