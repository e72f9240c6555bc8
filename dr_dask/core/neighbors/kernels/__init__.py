"""The inner loops, in the Python that Numba compiles. Only `native` imports them, when it has no code yet."""
