"""Locating, segmenting, the valve plane, ED and ES."""
