"""What a result is shown as. Drawn with Pillow: matplotlib would take longer than the analysis."""
