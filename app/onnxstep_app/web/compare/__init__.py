"""A comparison in the page: choosing the other side, and showing what was found."""
