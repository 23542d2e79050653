"""What a Celery worker does with a job id."""
