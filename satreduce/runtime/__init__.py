"""Run-time services: time limits, work accounting, threads, clusters, signals, files and optional packages."""
