"""Turns the Python arguments in messages into the command line's flags."""

import ast
import re
import shlex
from contextlib import suppress
from contextvars import ContextVar

_ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)=([^`]*)`")
# The flags that are not the argument's name with dashes.
_FLAGS = {
    "folder": "--output",
    "goals": "--goal",
    "limits": "--limit",
    "roles": "--role",
    "types": "--type",
}
_READING = re.compile(
    r"`(\w+_column|format|header|delimiter|decimal|sheet|hit|missing_reward|ignore_unknown)="
)
offered: ContextVar[frozenset[str] | None] = ContextVar("offered", default=None)
"""The flags of the command that is reading a file."""
_NAMED_BY_USERS = ("weight", "sheet")  # their values keep their quotes, as users' text does in all messages


def _flag_of(name: str) -> str:
    return _FLAGS.get(name) or "-" * min(len(name), 2) + name.replace("_", "-")


def _flag(match: re.Match[str]) -> str:
    name, written = match.groups()
    flag = _flag_of(name)
    if written.startswith("{"):  # a flag for each entry
        with suppress(ValueError, SyntaxError):
            entries = [f"{column}={value}" for column, value in ast.literal_eval(written).items()]
            return " ".join(f"{flag} {shlex.quote(e) if e.isprintable() else repr(e)}" for e in entries)
    if written in ("", "True"):
        return flag
    if written == "False":
        return f"--no-{flag.lstrip('-')}"
    try:
        value = ast.literal_eval(written)
    except (ValueError, SyntaxError):  # a placeholder, such as FILE
        return f"{flag} {written}"
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    quoted = isinstance(value, str) and name in _NAMED_BY_USERS
    return f"{flag} {repr(text) if quoted or not text.isprintable() else shlex.quote(text)}"


def _only_offered(text: str, flags: frozenset[str]) -> str:
    """The readers serve many commands, so their advice may name an option that this one lacks."""
    for name in {name for name in _READING.findall(text) if _flag_of(name) not in flags}:
        argument, words = f"`{name}=[^`]*`", "(?:[^.`]|`[^`]*`)*"
        text = re.sub(rf",? or (?:(?! or )[^,.`])*{argument}[^,.`]*", "", text)
        text = re.sub(rf"(?<=\. ){words}{argument}{words}\. ?", "", text).rstrip()
    names = (_flag_of(name)[2:] for name, _ in _ARGUMENT.findall(text))
    if twins := sorted({f"--table-{name}" for name in names} & flags):
        text += f" For a table beside a graph, use {' and '.join(twins)}."
    return text


def as_flags(message: object) -> str:
    """The message as the command line words it: `header=False` becomes --no-header.

    Messages are written for Python callers. An argument stands in backticks with its `=`, as `id_column=` or
    `decimal='comma'` does.
    """
    flags = offered.get()
    return _ARGUMENT.sub(_flag, str(message) if flags is None else _only_offered(str(message), flags))


def type_name(value: object) -> str:
    """With its library, since several have a `Graph` or a `DataFrame`."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    return name if library == "builtins" else f"{library}.{name}"
