"""Flow, strain and saliency."""
