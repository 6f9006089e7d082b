"""Published heuristics for reducts. `registry` lists them, and `api` runs them. See docs/heuristics.md."""
