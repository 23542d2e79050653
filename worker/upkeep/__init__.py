"""Keeps the files and the rows true to each other: erasure, and files that no row owns."""
