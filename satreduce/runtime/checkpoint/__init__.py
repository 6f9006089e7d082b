"""Checkpoints: the scopes that components see, the typed schema, the file, and its migration."""
