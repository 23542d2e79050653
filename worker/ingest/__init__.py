"""How images come in: from the listener, an archive or a folder."""
