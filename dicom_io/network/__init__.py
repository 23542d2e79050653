"""Receiving, sending, finding and fetching, over DIMSE and DICOMweb."""
