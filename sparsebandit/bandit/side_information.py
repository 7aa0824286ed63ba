"""What is known of the nodes before any reward: their basis, and any prior mean and attributes."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.bandit import Values
from sparsebandit.errors import InputError
from sparsebandit.ids import examples
from sparsebandit.spectrum import Basis


def check_basis(basis: object, who: str) -> None:
    if not isinstance(basis, Basis):
        raise InputError(f"{who} needs a Basis, not a {type(basis).__name__}. Call embed(graph) first.")


def _by_id(name: str, table: Any, ids: NDArray[Any]) -> Any:
    """From a file or frame: the column called `name`, or else the one that would be taken for rewards."""
    from sparsebandit import formats
    from sparsebandit.graph import graph_of_ids
    from sparsebandit.tables.frames import is_file_or_frame

    if not is_file_or_frame(table):
        return table
    column = None if formats.read_table(table, expect=[name]).find(name) is None else name
    values = formats.read_rewards(table, graph_of_ids(ids), reward_column=column, partial=True)
    if (absent := np.isnan(values)).any():
        raise InputError(
            f"{name} has no value for {absent.sum():,} of the {len(ids):,} nodes: {examples(ids[absent])}. "
            "Add them."
        )
    return values


class PerNode:
    """A checked, private copy of numbers in the order of `basis.ids`. Many policies can be given one
    in place of the array, and then share the copy."""

    def __init__(self, name: str, values: Any, ids: NDArray[Any]) -> None:
        values = values if isinstance(values, np.ndarray) else _by_id(name, values, ids)
        if (array := checks.node_array(name, values, ids)).shape != ids.shape:
            raise InputError(
                f"{name} must have one value for each of the {len(ids):,} nodes, in the order of basis.ids, "
                f"but its shape is {array.shape}."
            )
        self.array, self._ids = array.copy(), ids
        self.derived: dict[Hashable, Any] = {}
        """What models have made of these numbers. It lives as long as they do."""

    @classmethod
    def of(cls, name: str, values: Any, ids: NDArray[Any]) -> "PerNode":
        return values if isinstance(values, PerNode) else cls(name, values, ids)

    @cached_property
    def centred(self) -> tuple[Values, float]:
        """The values less their mean, and their deviation."""
        shifted = self.array - self.array[0]
        shifted -= shifted.mean()
        return shifted, float(shifted.std())

    @cached_property
    def negated(self) -> "PerNode":
        """So that policies which minimise share that copy too."""
        return PerNode("prior_mean", 0.0 - self.array, self._ids)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.array.data).digest()


class SideInformation:
    """A prior mean of shape (n,), in the reward's units, and features of shape (n, f). Either may be None.

    `miss` is what a miss pays if rewards are yes or no: 0, or -1 where a minimised 1 has been negated.
    """

    def __init__(self, basis: Basis, prior: PerNode | None, features: Any, miss: float) -> None:
        self.basis, self.prior, self.miss = basis, prior, miss
        self.prior_mean = None if prior is None else prior.array
        self.centred_prior = (None, 0.0) if prior is None else prior.centred
        self.features = features
        """`NodeFeatures`, or None."""
