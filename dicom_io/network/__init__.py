"""Receiving and sending over DIMSE."""
