"""What a result is written and shown as."""
