"""What is waiting: arriving studies, jobs and the outbox."""
