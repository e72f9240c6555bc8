"""Compiling a small loop in each process that needs it."""

import numba

compiled = numba.njit(nogil=True, error_model="numpy")
