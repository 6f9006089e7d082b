"""Certificates that a reduct is a minimum, and their verifier, which shares no code with the solver."""
