"""Predictions, and what reviewers did with them."""
