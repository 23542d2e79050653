"""Features, the cascade, ranges and findings."""
