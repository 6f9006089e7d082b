"""Plan a study's tasks and run them locally or on a cluster. Each task returns a JSON record."""
