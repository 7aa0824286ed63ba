"""The users of a campaign. The one without a name serves campaigns that have no others."""

import unicodedata
import warnings
from typing import NamedTuple

from sparsebandit.campaign.store import Database
from sparsebandit.errors import InputError


class User(NamedTuple):
    id: int
    name: str
    picks: int = 0
    rewards: int = 0
    spent: float = 0.0
    edit_stamp: int = 0


def checked_name(kind: str, name: object) -> str:
    """A user's name or a key as text. Blanks around it go, and its accents take one Unicode form."""
    if isinstance(name, bool) or not (isinstance(name, str) or hasattr(name, "__index__")):
        raise InputError(f"a {kind} must be text or a whole number, not {name!r}.")
    text = unicodedata.normalize("NFC", str(name).strip())
    if any(c < " " or "\ud800" <= c <= "\udfff" for c in text):
        raise InputError(f"the {kind} {text!r} holds a control character or broken text. Remove that.")
    return text


def user_name(user: object) -> str:
    return "" if user is None else checked_name("user", user)


def checked_key(key: object) -> str | None:
    text = None if key is None else checked_name("key", key)
    if text == "":  # most likely an unset shell variable, which would replay one batch for ever
        raise InputError("the key is empty. Give a name for this job, such as the date, or no key.")
    return text


def find_user(db: Database, name: str) -> User | None:
    query = "SELECT id, name, picks, rewards, spent, edit_stamp FROM users WHERE name = ?"
    row = db.execute(query, (name,)).fetchone()
    return User(*row) if row else None


def add_user(db: Database, name: str) -> User:
    """The user of that name, added if new."""
    if user := find_user(db, name):
        return user
    number = db.insert("users", name=name)
    if number > 1 and (not name or (number == 2 and find_user(db, ""))):
        warnings.warn(
            "this campaign now has trials both with and without a user's name. Those without "
            "count as one more user, with rewards of their own.",
            stacklevel=2,
        )
    return User(number, name)


def known_user(db: Database, name: str) -> User:
    """For looking only: a misspelt name must not pass for a user with no trials."""
    if user := find_user(db, name):
        return user
    others = [repr(other) for (other,) in db.execute("SELECT name FROM users ORDER BY id LIMIT 3")]
    if not others and not name:
        return User(0, name)
    problem = f"user {name!r} has no trials" if name else "this campaign's users have names"
    advice = f"Give `user=` with one such as {', '.join(others)}" if others else "Ask for picks first"
    raise InputError(f"{problem}. {'Leave out `user=`' if others == [repr('')] else advice}.")


def user_or_all(db: Database, user: object) -> User | None:
    """None stands for all users."""
    return None if user is None else known_user(db, user_name(user))


def only_user(db: Database) -> User | None:
    """The campaign's user, unless it has several."""
    names = [name for (name,) in db.execute("SELECT name FROM users LIMIT 2")] or [""]
    return known_user(db, names[0]) if len(names) == 1 else None
