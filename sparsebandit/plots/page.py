"""One self-contained HTML file, with no script and no link to anything outside it.

A page is built as a tree of elements and serialised once, so users' text can never become markup.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from sparsebandit import __version__
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import PathLike, check_writable, whole_file

Content = Element | str | None

_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LONGEST_NAME = 200


def tag(name: str, /, *children: Content, **attributes: str) -> Element:
    """`tag("p.note", "text", tag("b", "more"))`: classes follow dots, and `_` in an attribute is `-`."""
    name, *classes = name.split(".")
    element = Element(name, {key.replace("_", "-"): for_terminal(value) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + for_terminal(child)
        elif child:
            element.text = (element.text or "") + for_terminal(child)
    return element


def name_of(value: object) -> Element:
    """A user's id or name, isolated so that right-to-left text cannot reorder what is around it."""
    text = str(value)
    return tag("bdi", text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…")


def section(key: str, heading: str, *children: Content) -> Element | None:
    return tag("section", tag("h2", heading), *children, id=key) if children else None


def table(columns: Mapping[str, Sequence[Content]]) -> Element:
    """The first column names each row. A cell knows its heading, which a narrow screen shows beside it."""
    head, body = tag("tr", *(tag("th", heading, scope="col") for heading in columns)), tag("tbody")
    for first, *others in zip(*columns.values(), strict=True):
        cells = (tag("td", cell, data_name=name) for name, cell in zip([*columns][1:], others, strict=True))
        body.append(tag("tr", tag("th", first, scope="row"), *cells))
    return tag("div.table", tag("table", tag("thead", head), body))


def definitions(pairs: Iterable[tuple[str, Content]]) -> Element:
    return tag("dl", *(part for term, text in pairs for part in (tag("dt", term), tag("dd", text))))


def tiles(figures: Iterable[tuple[str, str, Content]]) -> Element:
    """Headline figures, each a label, a value and a remark."""
    made = (map(tag, ("span", "b", "small"), figure) for figure in figures)
    return tag("div.tiles", *(tag("div", *parts) for parts in made))


def check_page_path(path: PathLike) -> None:
    """Refuse a destination that cannot work, before long work is spent on it."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a web page to {path}. End its name in .html.")
    check_writable(path)


def write_page(path: PathLike, kind: str, title: str, *body: Content, user: str | None = None) -> None:
    check_page_path(path)
    style = Element("style")
    style.text = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_CONTENT_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),  # or browsers ask the server for one
        tag("title", f"{kind}: {title}"),
        style,
    )
    heading = tag("h1", name_of(title), *() if user is None else (", for ", name_of(user)))
    main = tag("main", tag("p.kind", kind), heading, *body)
    footer = tag("footer", f"Made by sparsebandit {__version__}. This file is complete, and works offline.")
    document = tag("html", head, tag("body", main, footer), lang="en")
    with whole_file(path) as scratch:
        scratch.write_text(f"<!DOCTYPE html>\n{tostring(document, 'unicode', 'html')}\n", encoding="utf-8")
