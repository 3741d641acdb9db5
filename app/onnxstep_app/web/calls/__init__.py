"""A run of many calls: its second timeline, its tab, and the dialog that sets it up."""
