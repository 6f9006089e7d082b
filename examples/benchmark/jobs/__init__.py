"""The benchmark's jobs, which `JOBS` in run.py names. The first line of a job's docstring appears in `--list`."""
