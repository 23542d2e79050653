"""Views, wall tracing and volumes."""
