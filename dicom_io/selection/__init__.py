"""Groups frames into cines, and chooses those to measure."""
