"""The one-page summary. Drawn with Pillow: matplotlib would take longer than the analysis."""
