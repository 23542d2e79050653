"""Many studies with no server: finding them, analysing them side by side, and their table."""
