"""Format a study's results as text, CSV, HTML, LaTeX and plots. All tabular formats are built on `tables`."""
