"""Files that appear whole or not at all."""

import os
import subprocess
import sys

from sparsebandit.output import whole_file

KILLED = """
import os, sys
from sparsebandit.output import whole_file
with whole_file(sys.argv[1]) as scratch:
    scratch.write_text("half")
    os._exit(1)
"""


def test_a_save_removes_what_a_killed_one_left_and_spares_one_under_way(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a.csv"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    old, recent = (tmp_path / f".partial-{digit * 12}.csv" for digit in "01")
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    with whole_file(tmp_path / "b.csv") as outer:
        outer.write_text("b")
        with whole_file(tmp_path / "c.csv") as inner:
            inner.write_text("c")
    assert sorted(path.name for path in tmp_path.iterdir()) == [recent.name, "b.csv", "c.csv"]
