"""A comparison as one HTML file, and the wording that it shares with the page."""
