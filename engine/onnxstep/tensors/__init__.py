"""Values: their types, memory, statistics and files."""
