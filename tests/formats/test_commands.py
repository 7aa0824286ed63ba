"""`info` and `datasets`. Downloads come from a server on loopback."""

import gzip
import hashlib
import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import sparsebandit as sb
from sparsebandit.tables import catalogue


def test_info_says_how_the_file_was_understood(cli, save):
    path = save("from;to;weight\n\x1b[2J;b;0,5\nb;\x1b[2J;2\nc;c;1\n")
    shown = cli("info", path).stdout
    for fact in ("semicolon", "weight: weight", "merged 1 repeat", "1 self-loop", r"\x1b[2J", "k = 3"):
        assert fact in shown
    assert "\x1b" not in shown
    facts = json.loads(cli("info", path, "--json", "--unweighted").stdout)
    assert (facts["nodes"], facts["edges"], facts["components"], facts["weighted"]) == (3, 1, 2, False)
    assert facts["embed_memory"] > 0


def test_info_reads_standard_input_and_warns_beside_json(cli):
    result = cli("info", "-", "--json", stdin=gzip.compress(b"u,v,sway\n1,2,5\n2,3,6\n"))
    assert json.loads(result.stdout)["edges"] == 2 and "--weight 'sway'" in result.stderr


def test_bad_input_gets_one_message(cli, save):
    result = cli("info", save("1,2,1\n2,3,1\n3,4,\x1b[2J\n"), status=2)
    assert not result.stdout and result.stderr.count("\n") == 1 and "line 3" in result.stderr
    assert "\x1b" not in result.stderr


def test_info_on_a_basis(cli, tmp_path):
    triangle = sb.Graph.from_edges([(1, 2), (2, 3), (3, 1)])
    sb.embed(triangle, laplacian="combinatorial").save(tmp_path / "g.basis")
    facts = json.loads(cli("info", tmp_path / "g.basis", "--horizon", 30, "--json").stdout)
    assert facts["eigenvalues"] == pytest.approx([0, 3, 3], abs=1e-5)
    # The largest d with (d - 1)(3 + 0.01) <= 30 / log(1 + 30 / 0.01) = 3.75.
    assert facts["effective_dimension"]["2014"]["value"] == 2
    assert "2020 definition" in cli("info", tmp_path / "g.basis").stdout


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder of a mirror, and the paths that were requested from it."""
    folder, requests = tmp_path / "mirror", []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SPARSEBANDIT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SPARSEBANDIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        (folder / "lastfm-asia").mkdir(parents=True)
        yield folder, requests
        server.shutdown()


def test_a_name_is_fetched_once_and_works_as_a_file(cli, data, served):
    folder, requests = served
    (folder / "lastfm-asia" / "edges.csv").write_bytes((data / "lastfm-asia" / "edges.csv").read_bytes())
    first = cli("info", "lastfm-asia", "--json")
    assert json.loads(first.stdout)["edges"] == 27_806 and "Rozemberczki" in first.stderr
    assert sb.read_graph(cli("datasets", "fetch", "lastfm-asia").stdout.strip()).n_nodes == 7_624
    assert requests == ["/lastfm-asia/edges.csv"]
    listed = json.loads(cli("datasets", "list", "--json").stdout)["datasets"]
    assert [entry["name"] for entry in listed if entry["fetched"]] == ["lastfm-asia"]


def test_a_failed_download_leaves_nothing(cli, served, tmp_path):
    assert "404" in cli("datasets", "fetch", "lastfm-asia", status=2).stderr
    (served[0] / "lastfm-asia" / "edges.csv").write_text("1,2\n")
    assert "checksum" in cli("datasets", "fetch", "lastfm-asia", status=2).stderr
    assert "road-ny" in cli("datasets", "fetch", "nonsense", status=2).stderr
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_the_catalogue_matches_the_originals(cli, data):
    listed = cli("datasets", "list").stdout
    for entry in catalogue.entries().values():
        content = (data / entry.name.removesuffix("-target") / entry.path.name).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (entry.bytes, entry.sha256)
        assert entry.credit in listed and entry.terms in listed


@pytest.mark.parametrize("command", ["info", "embed", "run", "compare", "diagnose"])
def test_every_command_takes_the_reading_flags(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"x,{i},{i + 1},{1 + i % 2}\n" for i in range(29))
    (tmp_path / "g.dat").write_text(f"kind,b,c,d\n{rows}")
    (tmp_path / "r.csv").write_text("a,b,c\n" + "".join(f"0,{i},{i * i}\n" for i in range(30)))
    rewards = ["--rewards", "r.csv", "--id-column", "b", "--reward-column", "c"]
    more = {
        "info": [],
        "embed": ["-o", "g.basis"],
        "run": [*rewards, "--steps", 5],
        "compare": [*rewards, "--steps", 5, "--seeds", 2, "--workers", 1],
        "diagnose": rewards,
    }[command]
    flags = ["--source", "b", "--target", "c", "--weight", "d", "--header", "--encoding", "cp1252"]
    facts = json.loads(cli(command, "g.dat", *flags, *more, "--json").stdout)
    assert facts["rewards" if command == "diagnose" else "nodes"] == 30


def test_a_summary_survives_output_that_is_not_utf8(save):
    command = [sys.executable, "-m", "sparsebandit", "info", save("source,target\nZoë,北京\n")]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert r"'Zoë', '\u5317\u4eac'" in done.stdout.decode("cp1252")
