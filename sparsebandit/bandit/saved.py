"""The file of a saved policy: a NumPy .npz archive of plain arrays, one of them a JSON header."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.errors import InputError, SparseBanditError
from sparsebandit.output import PathLike, whole_file

_FORMAT = "sparsebandit policy"
_VERSION = 1


def write(path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format": _FORMAT, "version": _VERSION, **header})
    with whole_file(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, header=np.frombuffer(text.encode(), dtype=np.uint8), **arrays)


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[dict[str, Any], dict[str, NDArray[Any]]]]:
    """Yield the header and the arrays. What goes wrong with them in the block is reported as damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            # `write` never compresses, and so nothing here can expand beyond the file's size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] != _FORMAT:
            raise ValueError("it has another format")
        if header["version"] > _VERSION:
            raise InputError(f"{path} was saved by a newer sparsebandit. Upgrade to open it.")
        yield header, arrays
    except SparseBanditError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a saved policy, or is damaged ({error}).") from error
