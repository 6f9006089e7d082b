"""Branch and cut on the LP relaxation. HiGHS proposes solutions and duals, but no bound relies on its arithmetic."""
