"""The basis file: a checked JSON header, then raw little-endian arrays. See docs/formats.md."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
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
_TYPES = ("<f4", "<f8", "<i4", "<i8", "|u1")
# Larger arrays are checked when first used, so that opening takes milliseconds at any size.
_CHECKED_AT_ONCE = 16 << 20


def is_basis(path: PathLike) -> bool:
    """Whether `path` is a regular file that starts as a basis does. A pipe is left unread."""
    try:
        if not Path(path).is_file():
            return False
        with open(path, "rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False


def raw(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data


class Pieces(NamedTuple):
    """An array that is written as its consecutive `rows` arrive."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    rows: Iterable[NDArray[Any]]


def write(
    path: PathLike,
    version: int,
    facts: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any] | Pieces],
    late_facts: Callable[[], Mapping[str, Any]] | None = None,
) -> None:
    """The header goes in last, with the checksums and with `late_facts`, which may take up 2,000 bytes."""
    table, size = {}, 0
    for name, array in arrays.items():
        size += -size % _ALIGNMENT
        kind = array.dtype.newbyteorder("<").str
        table[name] = {"type": kind, "shape": array.shape, "offset": size, "crc32": 2**32}
        size += math.prod(array.shape) * array.dtype.itemsize
    facts = {**facts, "arrays": table, "size": size}
    length = len(json.dumps(facts)) + (2000 if late_facts else 0)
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
        header = json.dumps({**facts, **(late_facts() if late_facts else {})}).encode().ljust(length)
        assert len(header) == length
        file.seek(0)
        file.write(_PREFIX.pack(_MAGIC, version, length, crc32(header)) + header)


class StoredArrays:
    """An open basis file. No array is handed out before its checksum has matched."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        if not is_basis(path):
            raise InputError(f"cannot read {path}: {_why_not(path)}. `sparsebandit embed` makes a basis.")
        with open(path, "rb") as file:
            self._open(file)
        self.check(_CHECKED_AT_ONCE)

    def _open(self, file: BinaryIO) -> None:
        content = np.memmap(file, dtype=np.uint8, mode="r")
        if len(content) < _PREFIX.size:
            raise self.damaged("it is cut short")
        _, version, length, checksum = _PREFIX.unpack(content[: _PREFIX.size].tobytes())
        if not 1 <= version <= NEWEST_VERSION:
            raise InputError(
                f"{self._path} is a basis of format {version}, and this sparsebandit reads up to "
                f"{NEWEST_VERSION}. Upgrade sparsebandit, or make the basis again."
            )
        header, body = content[_PREFIX.size :][:length].tobytes(), content[_PREFIX.size + length :]
        if crc32(header) != checksum:
            raise self.damaged("it is cut short" if len(header) < length else "its header has changed")
        try:
            self.facts: dict[str, Any] = json.loads(header)
            size, table = int(self.facts["size"]), self.facts["arrays"]
            self._unchecked = {name: entry["crc32"] for name, entry in table.items()}
            self._arrays = {name: _view(body, entry) for name, entry in table.items() if len(body) == size}
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise self.damaged("its header makes no sense") from error
        if len(body) != size:
            raise self.damaged("it is cut short" if len(body) < size else "it is longer than it should be")
        if (version == 2) != ("factor_names" in self.facts):  # no checksum covers the version
            raise self.damaged("its version has changed")
        self.shapes = {name: array.shape for name, array in self._arrays.items()}
        # The others are copy-on-write, since numba compiles a kernel anew for read-only arrays. The vectors
        # stay read-only: the system refuses a writable mapping that is larger than its memory.
        for name, array in self._arrays.items():
            if name != "vectors" and array.size:
                offset = _PREFIX.size + length + table[name]["offset"]
                self._arrays[name] = np.memmap(file, array.dtype, "c", offset, array.shape)

    def check(self, largest: float = np.inf) -> None:
        """Check every array of at most `largest` bytes now."""
        for name, array in self._arrays.items():
            if array.nbytes <= largest:
                self[name]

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


def _view(body: NDArray[np.uint8], entry: Mapping[str, Any]) -> NDArray[Any]:
    kind = np.dtype(_TYPES[_TYPES.index(entry["type"])])
    size = int(np.prod(entry["shape"])) * kind.itemsize
    return body[entry["offset"] : entry["offset"] + size].view(kind).reshape(entry["shape"])


def _why_not(path: PathLike) -> str:
    try:
        if Path(path).exists() and not Path(path).is_file():
            return "it is a folder or a device"
        with open(path, "rb") as file:
            return "it is not a basis file" if file.read(1) else "it is empty"
    except OSError as error:
        return str(error.strerror).lower()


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

    from sparsebandit.graph.node_features import GroupedFeatures, Settings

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
