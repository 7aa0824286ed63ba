"""What is known of the nodes before any reward."""

import hashlib
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.errors import InputError
from sparsebandit.graph.ids import examples
from sparsebandit.spectrum import Basis

if TYPE_CHECKING:  # a policy without attributes or files does not wait for their code to load
    pass

Floats = NDArray[np.float64]


def _by_id(name: str, table: Any, ids: NDArray[Any]) -> Any:
    """From a file or frame: the column called `name`, or else the one that would be taken for rewards."""
    from sparsebandit import formats
    from sparsebandit.bandit.node_features import graph_of_ids, is_file_or_frame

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

    def __init__(self, name: str, values: Any, ids: NDArray[Any], dimensions: int) -> None:
        if dimensions == 1 and not isinstance(values, np.ndarray):
            values = _by_id(name, values, ids)
        array, n_nodes = checks.node_array(name, values, ids), len(ids)
        array = array[:, None] if (array.ndim, dimensions) == (1, 2) else array
        if array.ndim != dimensions or len(array) != n_nodes or array.size == 0:
            raise InputError(
                f"{name} must have one {'row' if dimensions == 2 else 'value'} for each of the "
                f"{n_nodes:,} nodes, in the order of basis.ids, but its shape is {array.shape}."
            )
        self.array: Floats = np.array(array, order="C")
        self.derived: dict[Hashable, Any] = {}
        """What models have made of these numbers. It lives as long as they do."""

    @cached_property
    def centred(self) -> tuple[Floats, float]:
        """The values less their mean, and their deviation."""
        shifted = self.array - self.array[0]
        shifted -= shifted.mean()
        return shifted, float(shifted.std())

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.array.data).digest()


class SideInformation:
    """What is known of the nodes before any reward: a prior mean of shape (n,), in the reward's units,
    and features of shape (n, f). Either may be None. `miss` is what a miss pays if rewards are yes or no:
    0, or -1 where a minimised 1 has been negated."""

    def __init__(
        self, basis: Basis, prior_mean: Any = None, features: Any = None, *, miss: float = 0.0
    ) -> None:
        self.basis, self.miss = basis, miss
        if prior_mean is not None and not isinstance(prior_mean, PerNode):
            prior_mean = PerNode("prior_mean", prior_mean, basis.ids, 1)
        if features is not None:
            from sparsebandit.bandit.node_features import NodeFeatures

            features = NodeFeatures.of(features, basis.ids)
        self.prior: PerNode | None = prior_mean
        self.prior_mean = None if self.prior is None else self.prior.array
        self.features: NodeFeatures | None = features

    @property
    def centred_prior(self) -> tuple[Floats | None, float]:
        return (None, 0.0) if self.prior is None else self.prior.centred

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For storing."""
        stored = {} if self.features is None else self.features.arrays()
        return stored if self.prior_mean is None else stored | {"prior_mean": self.prior_mean}

    @staticmethod
    def from_arrays(arrays: Mapping[str, NDArray[Any]], ids: NDArray[Any]) -> dict[str, Any]:
        """The `prior_mean` and `features` that `arrays` stored."""
        from sparsebandit.bandit.node_features import NodeFeatures

        return {"prior_mean": arrays.get("prior_mean"), "features": NodeFeatures.from_arrays(arrays, ids)}
