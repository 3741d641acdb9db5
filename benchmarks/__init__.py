"""Speed and memory measurements, each beside a peer."""
