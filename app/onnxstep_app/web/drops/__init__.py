"""Files that are dropped on the page: what each one is, and what becomes of it."""
