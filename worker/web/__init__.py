"""The worklist, the audit pages and the API. It never imports torch."""
