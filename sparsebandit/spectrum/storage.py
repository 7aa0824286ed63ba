"""The basis file: a checked JSON header, then raw little-endian arrays. See docs/formats.md."""

from __future__ import annotations

import json
import math
import os
import stat
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError
from sparsebandit.output import PathLike, whole_file

if TYPE_CHECKING:
    from sparsebandit.graph.node_features import GroupedFeatures

NEWEST_VERSION = 2  # adds the features. A basis without them is written as version 1, which all releases read
_MAGIC = b"\x89SBBASIS"
_PREFIX = struct.Struct("<8sIII")  # magic, version, the header's length, the header's CRC-32
_ALIGNMENT = 64
ADJACENCY = ("offsets", "neighbours", "weights")
FEATURE_MATRIX = ("feature_offsets", "feature_columns", "feature_values")
_TYPES = ("<f4", "<f8", "<i4", "<i8", "|u1")
# Larger arrays are checked when first used, so that opening takes milliseconds at any size.
_CHECKED_AT_ONCE = 16 << 20


def why_not_a_basis(path: PathLike) -> str:
    """Empty if `path` is a regular file that starts as a basis does. A pipe is left unread."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return "it is a folder or a device"
        with open(path, "rb") as file:
            start = file.read(len(_MAGIC))
    except (OSError, ValueError) as error:
        return str(getattr(error, "strerror", error)).lower()
    return "" if start == _MAGIC else "it is not a basis file" if start else "it is empty"


def raw(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


class Pieces(NamedTuple):
    """An array that is written as its consecutive `rows` arrive."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    rows: Iterable[NDArray[Any]]


Facts = dict[str, Any]
Arrays = Mapping[str, NDArray[Any] | Pieces]


def write(path: PathLike, facts: Facts, arrays: Arrays, late: Callable[[], Facts] | None = None) -> None:
    """The header goes in last, with the checksums and with the `late` facts, of up to 2,000 bytes."""
    table, size = {}, 0
    for name, array in arrays.items():
        size += -size % _ALIGNMENT
        kind = array.dtype.newbyteorder("<").str
        table[name] = {"type": kind, "shape": array.shape, "offset": size, "crc32": 2**32}
        size += math.prod(array.shape) * array.dtype.itemsize
    facts = {**facts, "arrays": table, "size": size}
    length = len(json.dumps(facts)) + (2000 if late else 0)
    length += -(_PREFIX.size + length) % _ALIGNMENT
    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.seek(_PREFIX.size + length)
        for name, array in arrays.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            checksum = 0
            for piece in map(raw, array.rows if isinstance(array, Pieces) else [array]):
                file.write(piece)
                checksum = crc32(piece, checksum)
            table[name]["crc32"] = checksum
        header = json.dumps({**facts, **(late() if late else {})}).encode().ljust(length)
        assert len(header) == length
        file.seek(0)
        file.write(_PREFIX.pack(_MAGIC, _version(facts), length, crc32(header)) + header)


def _version(facts: Facts) -> int:
    return 2 if "factor_names" in facts else 1


class StoredArrays:
    """An open basis file. No array is handed out before its checksum has matched."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        if reason := why_not_a_basis(path):
            raise InputError(f"cannot read {path}: {reason}. `sparsebandit embed` makes a basis.")
        with open(path, "rb") as file:
            self._open(file, os.fstat(file.fileno()).st_size)
        self.shapes = {name: array.shape for name, array in self._arrays.items()}
        for name, array in self._arrays.items():
            if array.nbytes <= _CHECKED_AT_ONCE:
                self[name]

    def _open(self, file: BinaryIO, end: int) -> None:
        if end < _PREFIX.size:
            raise self.damaged("it is cut short")
        _, version, length, checksum = _PREFIX.unpack(file.read(_PREFIX.size))
        if not 1 <= version <= NEWEST_VERSION:
            raise InputError(
                f"{self._path} is a basis of format {version}, and this sparsebandit reads up to "
                f"{NEWEST_VERSION}. Upgrade sparsebandit, or make the basis again."
            )
        if crc32(header := file.read(min(length, end))) != checksum:
            raise self.damaged("it is cut short" if len(header) < length else "its header has changed")
        try:
            self.facts: Facts = json.loads(header)
            body, table = _PREFIX.size + length, self.facts["arrays"]
            if not (missing := body + int(self.facts["size"]) - end):
                self._unchecked = {name: entry["crc32"] for name, entry in table.items()}
                self._arrays = {name: _mapped(file, body, name, entry) for name, entry in table.items()}
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise self.damaged("its header makes no sense") from error
        if missing:
            raise self.damaged("it is cut short" if missing > 0 else "it is longer than it should be")
        if version != _version(self.facts):  # no checksum covers the version
            raise self.damaged("its version has changed")

    def __getitem__(self, name: str) -> NDArray[Any]:
        array, checksum = self._arrays[name], self._unchecked.get(name)
        if checksum is not None and crc32(raw(array)) != checksum:
            raise self.damaged(f"its {name} have changed")
        self._unchecked.pop(name, None)
        return array

    def damaged(self, how: str) -> InputError:
        return InputError(
            f"the basis {self._path} is damaged: {how}. Copy it again, or rerun `sparsebandit embed`."
        )


def _mapped(file: BinaryIO, body: int, name: str, entry: Facts) -> NDArray[Any]:
    """Copy-on-write, since numba compiles a kernel anew for read-only arrays. The vectors stay read-only:
    the system refuses a writable mapping that is larger than its memory."""
    kind, shape = _TYPES[_TYPES.index(entry["type"])], tuple(entry["shape"])
    if 0 in shape:
        return np.empty(shape, kind)
    return np.memmap(file, kind, "r" if name == "vectors" else "c", body + entry["offset"], shape)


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


def csr_arrays(matrix: Any, names: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    """The offsets, columns and values under these `names`, the same whichever index type SciPy chose."""
    index = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    parts = matrix.indptr.astype(index, copy=False), matrix.indices.astype(index, copy=False), matrix.data
    return dict(zip(names, parts, strict=True))


def read_features(stored: StoredArrays, n_nodes: int) -> GroupedFeatures | None:
    if "factor_names" not in stored.facts:
        return None
    from scipy import sparse

    from sparsebandit.graph.node_features import GroupedFeatures, Settings

    names = (*reversed(FEATURE_MATRIX), "feature_groups", "factors")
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
