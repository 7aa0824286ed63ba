"""Messages are written for Python callers, and the command line turns their arguments into flags.

An argument stands in backticks with its `=`: `id_column=`, `header=False` or `decimal='comma'`.
"""

import ast
import re
import shlex
from contextlib import suppress

_ARGUMENT = re.compile(r"`([a-z][a-z0-9_]*)=([^`]*)`")
# The flags that are not the argument's name with dashes. A key with its value counts before a bare one.
_FLAGS = {
    "folder": "--output",
    "goals": "--goal",
    "limits": "--limit",
    "roles": "--role",
    "types": "--type",
    "sheet=": "--sheet (or --table-sheet, for a table beside a graph)",
    "delimiter=": "--delimiter (or --table-delimiter, for a table beside a graph)",
}
_NAMED_BY_USERS = ("weight", "sheet")  # their values keep their quotes, as users' text does in all messages


def _flag(match: re.Match[str]) -> str:
    name, written = match.groups()
    if whole := _FLAGS.get(f"{name}={written}"):
        return whole
    flag = _FLAGS.get(name) or "-" * min(len(name), 2) + name.replace("_", "-")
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


def as_flags(message: object) -> str:
    """The message as the command line words it: `header=False` becomes --no-header."""
    return _ARGUMENT.sub(_flag, str(message))


def type_name(value: object) -> str:
    """With its library, since several have a `Graph` or a `DataFrame`."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    return name if library == "builtins" else f"{library}.{name}"
