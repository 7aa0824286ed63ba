"""A file's bytes: fetched, decompressed, taken out of a zip or tar archive, and decoded, within limits.

Nothing is written to disk.
"""

import codecs
import io
import os
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from sparsebandit import progress
from sparsebandit.advice import type_name
from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import for_terminal, shown
from sparsebandit.output import PathLike
from sparsebandit.tables import COMPRESSED, catalogue

ZIP, PARQUET = b"PK\x03\x04", b"PAR1"
_SKIPPABLE_ZSTD_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # pzstd starts with one, and xopen knows none
_FILE_BYTES, _LINE_BYTES = 4 * 10**9, 64 * 10**6
# Real edge lists shrink up to about 50 times; a run of one repeated line shrinks 1,000 times or more.
_EXPANSION, _FREELY_EXPANDED_BYTES = 200, 32 * 10**6


def check_size(name: str, size: int, packed_size: int) -> None:
    if size > _FILE_BYTES:
        raise LimitError(f"{name} holds more than {_FILE_BYTES / 1e9:g} GB, which is the limit. Use a part.")
    if size > max(_FREELY_EXPANDED_BYTES, _EXPANSION * packed_size):
        raise LimitError(
            f"{name} expands to more than {_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )


def empty(name: str, problem: str = "is empty") -> InputError:
    return InputError(f"{name} {problem}. Check the export or download that made it.")


@contextmanager
def parsing(name: str, sizes_checked: bool = False) -> Iterator[None]:
    """Around a library's reader of a binary format. Each has exceptions of its own for a damaged file.

    If the caller has the `sizes_checked`, memory runs out only where a header lies, so that is damage too.
    """
    try:
        yield
    except NotImplementedError as error:  # such as Deflate64, which Windows uses for large zip files
        problem = f"{name} uses a part of its format that is not read ({for_terminal(error):.200})."
        raise InputError(f"{problem} Unpack it, or export plain columns of numbers and text.") from error
    except Exception as error:
        if isinstance(error, InputError) or (isinstance(error, MemoryError) and not sizes_checked):
            raise
        if "allow_pickle" in str(error):
            raise InputError(f"{name} holds pickles, which could run code. Save numbers alone.") from None
        reason = for_terminal(str(error.__cause__ or error)[:200]).rstrip(". ") or type(error).__name__
        raise InputError(
            f"{name} is cut short or damaged ({reason}). Download or export it again."
        ) from error


def line_error(name: str, line: int, message: str) -> InputError:
    return InputError(f"{name}, line {line}: {message}")


def line_at(data: bytes, offset: int) -> int:
    """The number of the line that holds this byte."""
    return 1 + data.count(b"\n", 0, offset) + data.count(b"\r", 0, offset) - data.count(b"\r\n", 0, offset)


@dataclass
class Source:
    name: str  # as messages give it
    filename: str
    data: bytes
    _decoded: bool = False

    @property
    def suffix(self) -> str:
        """The extension, without that of the compression."""
        path = Path(self.filename.lower())
        return Path(path.stem).suffix if path.suffix in COMPRESSED else path.suffix

    @cached_property
    def binary_format(self) -> str | None:
        """xlsx, npz or parquet, by the content. None for text."""
        if self.data.startswith(ZIP):
            return "xlsx" if b"[Content_Types].xml" in self.data else "npz"
        return "parquet" if self.data.startswith(PARQUET) and b"\0" in self.data else None

    def error_at(self, offset: int, message: str) -> InputError:
        return line_error(self.name, line_at(self.data, offset), message)

    def decode(self, encoding: str | None) -> None:
        """Make `data` UTF-8. A byte-order mark settles the encoding, and valid UTF-8 is left as it is."""
        if self._decoded:
            return
        refuse_unread(self, _NEVER_READ)
        data, self._decoded = self.data, True
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        elif encoding is None or (b"\0" not in data and data.decode(errors="ignore").encode() == data):
            encoding = "utf-8"  # one `encoding=` serves all the files of a command
        advice = "If it is text, give its encoding, such as `encoding='cp1252'` or `encoding='utf-16-le'`."
        try:
            text = "" if encoding == "utf-8" and data.isascii() else data.decode(encoding)
            self.data = (data if encoding == "utf-8" else text.encode()).removeprefix(codecs.BOM_UTF8)
        except LookupError:
            raise InputError(f"`encoding={shown(encoding)}` is unknown. Try cp1252 or utf-16.") from None
        except UnicodeError as error:
            place = getattr(error, "start", 0)
            raise self.error_at(place, f"this is not {encoding} text. {advice}") from None
        if (place := self.data.find(b"\0")) >= 0:
            raise self.error_at(place, f"there is a NUL byte: the file is binary or damaged. {advice}")


def _read_all(stream: IO[bytes], name: str, size: int | None, used: Callable[[], int] | None = None) -> bytes:
    """Stop at once past a limit. For a decompressor, `used` says how much of its `size` bytes it has read."""
    content, unended, has_lines = io.BytesIO(), 0, None
    with progress.bar("reading", size, "B", unit_scale=True) as bar:
        while piece := stream.read(1 << 20):
            content.write(piece)
            check_size(name, content.tell(), done := (used or content.tell)())
            bar.update(done - bar.n)
            if has_lines is None:
                has_lines = not piece.removeprefix(codecs.BOM_UTF8).startswith((ZIP, PARQUET, b"<"))
            end = piece.rfind(b"\n") if b"\n" in piece else piece.rfind(b"\r")
            unended = len(piece) - end - 1 + (unended if end < 0 else 0)
            if has_lines and unended > _LINE_BYTES:
                problem = f"{name} has a line longer than {_LINE_BYTES // 10**6} MB, which is the limit."
                raise LimitError(f"{problem} Check that it is the right file.")
    return content.getvalue()


class _LastByteAlone(io.BytesIO):
    """bz2 and lzma take a damaged later stream for junk, and stop in silence. The last byte then remains."""

    def read(self, size: Any = -1) -> bytes:
        return super().read(min(size, max(len(self.getvalue()) - self.tell() - 1, 1)))


def _decompressed(data: bytes, name: str) -> bytes:
    from xopen import xopen

    packed = _LastByteAlone(data)
    format: Any = "zst" if _SKIPPABLE_ZSTD_FRAME.match(data) else None
    with parsing(name), xopen(packed, "rb", threads=0, format=format) as stream:
        content = data if stream is packed else _read_all(stream, name, len(data), packed.tell)
        if content is not data and packed.tell() < len(data):
            raise ValueError("its compressed data ends before the file does")
    return content


def _load(path: PathLike) -> Source:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file or a data frame, not {type_name(path)}.")
    given = os.fspath(path)
    name = "standard input" if given == "-" else for_terminal(given)
    if isinstance(path, str) and not os.path.isfile(given) and given in catalogue.entries():
        given = str(catalogue.fetch(catalogue.entry(given)))
    try:
        with nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as stream:
            data = _read_all(stream, name, os.path.getsize(given) if os.path.isfile(given) else None)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. {catalogue.advice(given)}") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Give the file inside it.") from None
    except LimitError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    if not (data := _decompressed(data, name)) or data.isspace():
        raise empty(name)
    return Source(name, os.path.basename(given), data)


_AS_GRAPH = "Export a CSV of edges, or GraphML."
_AS_TABLE = "Save it as CSV or Parquet."
_UNPACK = "Unpack it first."
# What a file is, how it starts or what its extensions are, and what to do.
_NEVER_READ = [
    ("an old or encrypted Excel file", rb"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV."),
    ("a basis", rb"\x89SBBASIS", "Give its path uncompressed, or use Basis.load in Python."),
    ("a MATLAB file", rb"MATLAB \d\.\d MAT-file", "Use the Matrix Market version, or scipy.sparse.save_npz."),
    ("a NumPy array", rb"\x93NUMPY", "Save a table as CSV, or a matrix with scipy.sparse.save_npz."),
    ("a pickle", rb"\x80[\x02-\x05][\x95c}\](]", _AS_TABLE),
    ("a Feather file", rb"ARROW1\0\0", _AS_TABLE),
    ("an HDF5 file", rb"\x89HDF\r\n", _AS_TABLE),
    ("R's own format", rb"(?:RDX\d\n)?X\n\0\0\0", _AS_TABLE),
    ("an SQLite database", rb"SQLite format 3\0", _AS_TABLE),
    ("an encrypted Parquet file", rb"PARE[^\0]*\0", "Save it without encryption."),
    ("a PDF", rb"%PDF-\d", _AS_TABLE),
    ("compressed twice", rb"\x1f\x8b\x08|\xfd7zXZ\0|\x28\xb5\x2f\xfd|BZh\d1AY&SY", _UNPACK),
    ("packed by 7-Zip or RAR", rb"7z\xbc\xaf|Rar!\x1a", _UNPACK),
    ("packed by LZ4, lzma or compress", rb"\x04\x22M\x18|\]\0\0|\x1f\x9d", _UNPACK),
    ("a Git LFS pointer, not the data", rb"version https://git-lfs", "Run `git lfs pull`."),
]
_JSON = ("JSON", rb'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{])')
_FENCED = ("a Markdown block", rb"\s*```\w*\s*[\r\n]", "Remove the lines of backticks.")
NO_TABLE = [
    (*_JSON, _AS_TABLE),
    _FENCED,
    ("a web page or XML", rb"(?i)\s*<(?:\?xml|!doctype|html)", "Get the raw file, or save it as CSV."),
]
NO_GRAPH: list[tuple[str, Any, str]] = [
    (*_JSON, _AS_GRAPH),
    _FENCED,
    ("GDF", rb"nodedef>", _AS_GRAPH),
    ("VNA", rb"(?i)\*(?:node|tie) data", _AS_GRAPH),
    ("LEDA", rb"LEDA\.GRAPH", _AS_GRAPH),
    ("UCINET's DL", rb"(?i)dl[\s,]+nr?\s*=\s*\d", _AS_GRAPH),
    ("Graphviz", rb"(?:/\*[^*]*\*/\s*)?(?:strict )?(?:di)?graph\b[^\r\n{\[,;]*\{(?![}'])", _AS_GRAPH),
    ("a list of neighbours", rb"#[^\r\n]*\s+# GMT \w{3} \w{3} ", _AS_GRAPH),
    ("Graphviz", (".dot", ".gv"), _AS_GRAPH),
    ("TGF", (".tgf",), _AS_GRAPH),
    ("SIF", (".sif",), "With one edge on each line, pass `format='edges'`, `source=1` and `target=3`."),
    ("a list of neighbours", (".adjlist",), _AS_GRAPH),
]


def refuse_unread(source: Source, formats: Iterable[tuple[str, Any, str]]) -> None:
    for kind, sign, advice in formats:
        if source.suffix in sign if isinstance(sign, tuple) else re.match(sign, source.data[:4096]):
            raise InputError(f"{source.name} is {kind}, which is not read. {advice}")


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
    """Read a file, standard input (`-`) or a catalogue entry whole, looking inside an archive."""
    source = _load(path)
    with parsing(source.name):
        is_tar = source.data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in source.data[:257]
        if is_tar and not source.data.startswith(ZIP):
            source = _untar(source)
        return _unzip(source) if source.data.startswith(ZIP) else source
