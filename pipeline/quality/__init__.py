"""What can be measured, and how sure each number is."""
