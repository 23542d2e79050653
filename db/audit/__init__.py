"""What the worklist and the auditor ask, and the checks on what is stored."""
