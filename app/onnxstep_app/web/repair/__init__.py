"""The Repair tab: putting the original back into a damaged copy."""
