"""The search kernel of each kind of constraint in `solver.constraints`."""
