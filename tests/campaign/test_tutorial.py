import csv
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import sparsebandit as sb
from tests.campaign.worlds import column

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_25_days_in_new_processes_find_what_the_simulator_finds(data, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSEBANDIT_CACHE", str(tmp_path))
    for name in ("facebook-pages", "facebook-pages-target"):  # so that nothing is downloaded
        shutil.copytree(data / "facebook-pages", tmp_path / "datasets" / name)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE))
    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    print(result.stdout)
    trials = sb.Campaign(tmp_path / "shows.db").export()
    simulated = list(csv.DictReader((tmp_path / "run.csv").read_text().splitlines()))
    assert len(set(column(trials, "ask_key"))) == 25
    assert [(t["node"], t["reward"]) for t in trials] == [
        (int(s["node"]), float(s["reward"])) for s in simulated
    ]
    assert sum(column(trials, "reward")) > 300  # random play finds 74; seeds range from about 350 to 460
    assert "It is working" in result.stdout
