"""SQL is the truth: studies, jobs, predictions, the outbox and the audit log."""
