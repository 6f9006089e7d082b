"""The verifier of certificates. It shares no logic with the solver, only the way that a kernel is compiled."""
