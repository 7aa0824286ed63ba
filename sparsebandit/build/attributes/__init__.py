"""Attributes of nodes: from a table or a matrix, to the few dense columns that models use.

The modules load when they are first used, so that a policy without features does not wait for Arrow.
"""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("encoding", "kinds", "leaks", "reading", "table"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
