"""What spreadsheets do to ids that look like numbers, dates or truth values."""

import re
import unicodedata
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"-?\d{1,3}([,. \u00a0\u202f']\d{3})+", re.ASCII)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d+(?:[-/.: T]\d+)+(?: [ap]m)?|(?:\d+[-/. ]*)?{_MONTH}[-/. ]*\d*", re.IGNORECASE)


def as_number(text: str) -> Decimal | None:
    text = text.replace(",", ".")
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def garbled(text: str) -> str:
    """As Excel shows UTF-8 that it takes for Windows-1252, which passes on the five bytes that it lacks."""
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode()).strip()


def may_have_become(written: str, seen: str) -> bool:
    """Whether opening and saving a cell that held `written` can leave `seen` in it."""
    if seen == written or (not written.isascii() and seen.strip() == garbled(written)):
        return True
    written, seen = (unicodedata.normalize("NFC", text.strip()) for text in (written, seen))
    if seen == written or seen == f"'{written}" or f"'{seen}" == written:
        return True
    if written.lower() in ("true", "false"):
        return seen.lower() == written.lower()
    if not written.isascii():  # a legacy code page turns what it lacks into question marks
        pattern = "".join(re.escape(c) if c.isascii() else f"(?:{c}|\\?)" for c in written)
        return re.fullmatch(pattern, seen) is not None
    before, after = as_number(written), as_number(seen)
    if before is None:
        return bool(_DATE.fullmatch(written) and _DATE.fullmatch(seen)) and not _same_layout(written, seen)
    if _GROUPED.fullmatch(seen) and re.sub(r"[^-\d]", "", seen) == written:
        return True
    if after is None:
        return False
    # Spreadsheets keep 15 digits, and write those of 12 or more as 1.23457E+11.
    rounded = len(before.as_tuple().digits) > 15 and not any(after.as_tuple().digits[15:])
    slack = abs(before) * Decimal("1e-14") if rounded else Decimal(0)
    if "e" in seen.lower():
        slack = max(slack, Decimal(1).scaleb(int(after.as_tuple().exponent)) / 2)
        slack = min(slack, abs(before) / 200)
    return abs(after - before) <= slack


def _same_layout(one: str, other: str) -> bool:
    """Such as 3-14 and 5-9: two ids of one family, where a date would have been spelled anew."""
    one, other = (re.sub(r"[a-z]+", "a", re.sub(r"\d+", "0", text.lower())) for text in (one, other))
    return one == other
