"""Repairs a damaged copy of a model, by putting back as little of the original as will do."""
