"""The features that a basis carries, in the one form that is stored and fingerprinted."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.spectrum.storage import StoredArrays

if TYPE_CHECKING:
    from sparsebandit.graph.node_features import GroupedFeatures


def checked_features(features: Any, n_nodes: int) -> GroupedFeatures:
    """With the types that `GroupedFeatures` promises. Arrays that have them already are not copied."""
    from scipy import sparse

    from sparsebandit.graph.node_features import GroupedFeatures

    if not isinstance(features, GroupedFeatures):
        raise InputError(
            f"a basis carries GroupedFeatures, not {type(features).__name__}. "
            "Give an array or a frame to the policy instead, as `features=`."
        )
    matrix = sparse.csr_array(features.matrix, dtype=np.float32)
    matrix.check_format()  # kernels follow these indices unchecked
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    groups, factors = np.asarray(features.groups, np.int32), np.asarray(features.factors, np.float64)
    if matrix.shape != (n_nodes, groups.size) or factors.shape[1:] != (len(features.names),):
        raise InputError(
            f"features need a row for each of the {n_nodes:,} nodes, a group for each column, "
            "and a name for each factor."
        )
    if groups.ndim != 1 or ((groups < 0) | (groups >= len(factors))).any():
        raise InputError("each feature's group must be the number of a row of `factors`.")
    if not (np.isfinite(matrix.data).all() and np.isfinite(factors).all()):
        raise InputError("features must be finite in float32.")
    return GroupedFeatures(matrix, groups, factors, tuple(map(str, features.names)), features.settings)


def feature_arrays(features: GroupedFeatures) -> dict[str, NDArray[Any]]:
    """The same whichever index type SciPy chose."""
    matrix = features.matrix
    index = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    return {
        "feature_offsets": matrix.indptr.astype(index, copy=False),
        "feature_columns": matrix.indices.astype(index, copy=False),
        "feature_values": matrix.data,
        "feature_groups": features.groups,
        "factors": features.factors,
    }


def settings_arrays(features: GroupedFeatures | None) -> dict[str, NDArray[Any]]:
    """These are stored, but are no part of the fingerprint."""
    if features is None or (settings := features.settings) is None:
        return {}
    words = json.dumps([settings.names, settings.levels, settings.results]).encode()
    return {"setting_words": np.frombuffer(words, np.uint8), "setting_codes": settings.codes}


def read_features(stored: StoredArrays, n_nodes: int) -> GroupedFeatures | None:
    if "factor_names" not in stored.facts:
        return None
    from scipy import sparse

    from sparsebandit.graph.node_features import GroupedFeatures
    from sparsebandit.graph.settings import Settings

    names = ("feature_values", "feature_columns", "feature_offsets", "feature_groups", "factors")
    *parts, groups, factors = (np.asarray(stored[name]) for name in names)
    try:
        matrix = sparse.csr_array(tuple(parts), shape=(n_nodes, len(groups)))
        settings = None
        if "setting_codes" in stored.shapes:
            titles, levels, results = json.loads(stored["setting_words"].tobytes())
            settings = Settings(tuple(titles), levels, np.asarray(stored["setting_codes"]), tuple(results))
        features = GroupedFeatures(matrix, groups, factors, stored.facts["factor_names"], settings)
        return checked_features(features, n_nodes)
    except (ValueError, TypeError) as error:
        raise stored.damaged("its features make no sense") from error
