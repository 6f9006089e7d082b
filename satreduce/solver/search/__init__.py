"""Resumable depth-first tree search, on one thread, several threads or a cluster."""
