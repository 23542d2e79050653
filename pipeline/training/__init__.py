"""Makes a model folder from labelled patients in ACDC's layout."""
