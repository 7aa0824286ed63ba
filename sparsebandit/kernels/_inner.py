"""Decorators for functions that only kernels call, and that neither make nor return an array.

They get no wrapper for Python and count no references. That halves the time to compile them, and a call
that passes a tuple of arrays no longer pays two atomic operations for each.
"""

from typing import Any

from numba.extending import register_jitable

from sparsebandit.kernels._compile import _FASTMATH

inner: Any = register_jitable(fastmath=_FASTMATH, error_model="numpy", _nrt=False)
strict_inner: Any = register_jitable(fastmath=False, error_model="numpy", _nrt=False)
