"""Takes the data file out of a zip or tar archive, as KONECT, SuiteSparse and Network Repository serve them.

Nothing is written to disk.
"""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import PurePosixPath

from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal, shown
from sparsebandit.formats.source import ZIP, Source, check_size, load, parsing
from sparsebandit.formats.unsupported import refuse_binary
from sparsebandit.output import PathLike

_BESIDE_THE_DATA = re.compile(r"\..*|(readme|licen[cs]e|meta\.|ent\.|rel\.).*|.*\.(html?|md|pdf|png)", re.I)


def _member(source: Source, names: list[str], read: Callable[[str], bytes]) -> Source:
    paths = [path for path in map(PurePosixPath, names) if not _BESIDE_THE_DATA.fullmatch(path.name)]
    # SuiteSparse keeps NAME/NAME.mtx beside matrices of coordinates and the like.
    paths = [path for path in paths if path.name == f"{path.parent.name}.mtx"] or paths
    paths = [path for path in paths if path.suffix == ".edges"] or paths
    if len(paths) != 1:
        listed = ", ".join(shown(path) for path in paths[:5]) or "no data"
        raise InputError(f"{source.name} is an archive that holds {listed}. Unpack it and give one file.")
    name = next(name for name in names if PurePosixPath(name) == paths[0])
    return Source(f"{source.name} ({for_terminal(paths[0].name)})", paths[0].name, read(name))


def _unzip(source: Source) -> Source:
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        # zipfile reads no more of a member than its stated size, so this bounds xlsx and npz files too.
        check_size(source.name, sum(item.file_size for item in archive.infolist()), len(source.data))
        if any(item.flag_bits & 1 for item in archive.infolist()):
            raise InputError(f"{source.name} is protected by a password. Unpack it first.")
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if "[Content_Types].xml" in names or any(name.endswith(".npy") for name in names):
            return source
        if "mimetype" in names:
            raise InputError(f"{source.name} is an OpenDocument file. Save it as xlsx or CSV.")
        member = _member(source, names, archive.read)
    if member.data.startswith(ZIP):
        raise InputError(f"{source.name} holds another zip, xlsx or npz file. Unpack it first.")
    return member


def _untar(source: Source) -> Source:
    with tarfile.open(fileobj=io.BytesIO(source.data), mode="r:") as archive:
        files = {item.name: item for item in archive if item.isfile() and not item.issparse()}
        return _member(source, list(files), lambda name: archive.extractfile(files[name]).read())  # type: ignore[union-attr]


def unpack(path: PathLike) -> Source:
    """As `load`, looking inside an archive."""
    source = load(path)
    with parsing(source.name):
        is_tar = source.data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in source.data[:257]
        if is_tar and not source.data.startswith(ZIP):
            source = _untar(source)
        return _unzip(source) if source.data.startswith(ZIP) else source


def open_source(path: PathLike) -> Source:
    """As `unpack`, refusing by name the binary formats that are not read."""
    refuse_binary(source := unpack(path))
    return source
