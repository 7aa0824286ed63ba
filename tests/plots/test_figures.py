from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit.plots.figure import figure
from sparsebandit.plots.simulations import draw_bars, draw_curves, plot_run


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_the_same_run_gives_the_same_file(tmp_path, name, start):
    size, contents = matplotlib.rcParams["font.size"], []
    for _ in range(2):
        plot_run(tmp_path / name, "one step", np.ones(1), np.ones(1), np.zeros(1), np.ones(1))
        contents.append((tmp_path / name).read_bytes())
    assert contents[0] == contents[1] and contents[0].startswith(start)
    assert matplotlib.rcParams["font.size"] == size


def test_a_failure_keeps_the_old_file(tmp_path):
    (tmp_path / "a.png").write_text("old")
    with pytest.raises(ValueError, match="frac"), figure(tmp_path / "a.png") as axes:
        axes.set_title(r"$\frac$")  # fails only when it is drawn
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.png", "old")]


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(sb.InputError, match=r"\.png, \.svg or \.pdf"), figure(tmp_path / "a"):
        pass


def test_labels_stay_text(tmp_path):
    labels = [r"$\frac$", "_hidden", "<b>&"]
    with (
        matplotlib.rc_context({"svg.fonttype": "none"}),
        figure(tmp_path / "a.svg", columns=2) as (left, right),
    ):
        draw_curves(left, [1, 2], {label: ([1, 2], np.nan) for label in labels})
        draw_bars(right, dict.fromkeys(labels, (1234.5, np.nan)))
    texts = [text.strip() for text in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()]
    assert [texts.count(label) for label in labels] == [2, 2, 2]
    assert texts.count("1,230") == 3
