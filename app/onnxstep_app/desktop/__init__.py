"""Puts the page on the screen: in a browser's tab, or in a window of its own."""
