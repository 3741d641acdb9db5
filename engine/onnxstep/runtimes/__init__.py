"""Other runtimes, each in a child process."""
