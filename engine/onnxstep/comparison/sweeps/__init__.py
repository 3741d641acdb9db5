"""One comparison for each of many samples: here, in other processes, or on a cluster."""
