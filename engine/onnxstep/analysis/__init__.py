"""Studies of a whole model, which run it many times."""
