"""Arrays in, an `Analysis` out. Knows no DICOM, SQL or queue."""
