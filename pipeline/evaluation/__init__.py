"""`cinebeat evaluate`: scores a model by running the code that the service runs."""
