"""The one-page figure. Drawn with Pillow: matplotlib would take longer than the analysis."""
