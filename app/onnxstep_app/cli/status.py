"""Exit statuses."""

FINE = 0
CHECK_FAILED = 1
NOT_DONE = 2
