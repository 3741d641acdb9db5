"""Other runtimes as the other side, each in a child process."""
