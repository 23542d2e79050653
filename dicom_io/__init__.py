"""DICOM in and out: receiving, assembling a `Cine`, writing results, sending."""

MANUFACTURER = "cinebeat"
"""Marks every object that we write, so that it starts nothing if it is routed back."""
