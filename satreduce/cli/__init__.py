"""The command line. Its modules import large libraries only inside functions, so `--help` is instant."""
