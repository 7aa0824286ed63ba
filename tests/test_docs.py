"""Runs each page's `python` blocks and the `$ ` lines of its `console` blocks, in an empty folder.

Output that a page shows, below a command or in a `text` block just after a `python` one, must be printed in
that order. `...` stands for lines left out. Numbers and rows of CSV may differ, as picks do between
processors. `UPDATE_DOCS=1 pytest tests/test_docs.py` writes the present output into the pages.
"""

import contextlib
import io
import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CATALOGUE = tomllib.loads((ROOT / "sparsebandit" / "tables" / "catalogue.toml").read_text("utf-8"))
LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```(?P<language>python|console)\n(?P<code>{LINES})```\n(?:\n```text\n(?P<printed>{LINES})```\n)?",
    re.MULTILINE,
)
COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<printed>(?:(?!\$ ).*\n)*)", re.MULTILINE)
SEPARATOR = "--- next command ---"


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def wording(line):
    if "," in line and " " not in line and re.search(r"\d", line):
        return "," * line.count(",")
    return re.sub(r"[-+]?\d(?:[\d,.]*\d)?(?:e[-+]\d+)?", "0", line).split()


def refreshed(shown, output):
    """The lines of `output` that `shown` quotes, or None if it quotes one that is not there."""
    remaining, lines = iter(output.splitlines()), []
    for line in shown.splitlines():
        if line.strip() not in ("", "..."):
            line = next((real for real in remaining if wording(real) == wording(line)), None)
        if line is None:
            return None
        lines.append(line.rstrip() + "\n")
    return "".join(lines)


def run_examples(text, name):
    """Yield the span of each output that the page shows, with what was really printed."""
    names = {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        if example["language"] == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(example["code"], name, "exec"), names)
            if example["printed"]:
                yield example.span("printed"), output.getvalue()
            continue
        commands = list(COMMAND.finditer(text, *example.span("code")))
        script = f"\necho '{SEPARATOR}'\n".join(command["command"] for command in commands)
        result = subprocess.run(["bash", "-ec", f"exec 2>&1\n{script}"], capture_output=True, text=True)
        assert result.returncode == 0, f"{script}\n{result.stdout}"
        for command, printed in zip(commands, result.stdout.split(SEPARATOR + "\n"), strict=True):
            if command["printed"].strip():
                yield command.span("printed"), printed


def fill_download_cache(data):
    """Put the catalogue's files where a download would, so that no example needs a network."""
    for name, entry in CATALOGUE.items():
        file = entry["url"].rsplit("/", 1)[1]
        cached = Path(os.environ["SPARSEBANDIT_CACHE"], "datasets", name, file)
        if not cached.exists():
            cached.parent.mkdir(parents=True, exist_ok=True)
            cached.write_bytes((data / name.removesuffix("-target") / file).read_bytes())


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=page_id)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, request):
    text = page.read_text("utf-8")
    code = "".join(example["code"] for example in EXAMPLE.finditer(text))
    if any(name in code for name in ["SPARSEBANDIT_DATA", *CATALOGUE]):
        data = request.getfixturevalue("data")
        monkeypatch.setenv("SPARSEBANDIT_DATA", str(data))
        fill_download_cache(data)
    if "$LEDGER" in code:
        monkeypatch.setenv("LEDGER", request.getfixturevalue("postgres").new_url())
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    updating = bool(os.environ.get("UPDATE_DOCS"))
    for (start, end), output in reversed(list(run_examples(text, page.name))):
        fresh = refreshed(text[start:end], output)
        assert fresh or updating, f"The page shows:\n{text[start:end]}\nThe example prints:\n{output}"
        text = text[:start] + (fresh or output) + text[end:]
    if updating:
        page.write_text(text, "utf-8")


def test_shown_output_may_be_cut_and_differ_in_numbers_but_not_in_words():
    output = "Graph  1,200 nodes\nPolicy  ts\nScore  -0.5\n"
    assert refreshed("Graph 9 nodes\n...\nScore 1\n", output) == "Graph  1,200 nodes\n...\nScore  -0.5\n"
    assert refreshed("Graph 9 edges\n", output) is None
    assert refreshed("Score 1\nPolicy ts\n", output) is None


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
