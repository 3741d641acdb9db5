"""What people judge a model by. A new metric is a subclass of `Metric`, listed in `goal.py`."""
