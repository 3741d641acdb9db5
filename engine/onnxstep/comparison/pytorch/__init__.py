"""A PyTorch module as the other side: calling it, recording it, and trying other sizes."""
