"""The verifier's numba kernels: one depth-first search, and the models that choose its branches."""
