"""Named public data sets, downloaded once and checked against their checksums."""

import difflib
import os
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sparsebandit import progress, resources
from sparsebandit.errors import InputError


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    about: str
    url: str
    bytes: int
    sha256: str
    credit: str
    terms: str

    @property
    def path(self) -> Path:
        return resources.cache_folder("datasets") / self.name / self.url.rpartition("/")[2]


@cache
def entries() -> dict[str, Entry]:
    listed = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))
    return {name: Entry(name, **fields) for name, fields in listed.items()}


def advice(name: str) -> str:
    """What to do about a name that is neither a file nor in the catalogue."""
    if "://" in name:
        return "Addresses are not fetched: download the file first."
    close = difflib.get_close_matches(name, entries(), n=1, cutoff=0.75)
    return f"Did you mean the data set {close[0]}?" if close else "Check the name and the current folder."


def entry(name: str) -> Entry:
    if name not in entries():
        raise InputError(f"there is no data set {name!r}. The catalogue has {', '.join(entries())}.")
    return entries()[name]


def fetch(entry: Entry) -> Path:
    """The entry's file in the cache. `SPARSEBANDIT_MIRROR` names a server that has it at /NAME/FILE."""
    import pooch

    name, path, mirror = entry.name, entry.path, os.environ.get("SPARSEBANDIT_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{path.name}" if mirror else entry.url
    if not path.exists():
        credit = f"{entry.credit}. Terms: {entry.terms}."
        progress.remark(f"Fetching {name} ({entry.bytes / 1e6:.1f} MB). {credit}")
    pooch.get_logger().setLevel("WARNING")
    try:
        with progress.bar(name, entry.bytes, "B", unit_scale=True) as bar:
            # A disabled bar is false, and pooch then shows none.
            download = pooch.HTTPDownloader(progressbar=bar, timeout=30, chunk_size=1 << 16)
            pooch.retrieve(url, f"sha256:{entry.sha256}", path.name, path.parent, downloader=download)
            return path
    except OSError as error:
        reason = error.strerror or type(error).__name__
        if (response := getattr(error, "response", None)) is not None:
            reason = f"HTTP status {response.status_code}"
        raise InputError(
            f"cannot fetch {name} from {url} ({reason}). Try again, or save that file as {path}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"the file at {url} does not have the checksum of {name}, so it was discarded. Try again later."
        ) from error
