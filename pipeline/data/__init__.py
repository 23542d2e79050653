"""NIfTI files, ACDC folders and the phantom."""
