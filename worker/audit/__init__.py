"""Replay, verification, search and export."""
