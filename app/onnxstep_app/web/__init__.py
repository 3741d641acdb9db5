"""The page and its server. docs/architecture.md says how the parts plug in."""
