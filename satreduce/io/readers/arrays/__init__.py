"""Read MATLAB and NumPy files. Each reader lists the file's variables, and `assemble_table` builds the table."""
