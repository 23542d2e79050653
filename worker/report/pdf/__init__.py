"""The printable report. Python words it, and Typst lays it out and shapes its text."""
