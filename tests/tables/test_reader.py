"""Tables as spreadsheets, R and word-vector tools save them."""

import re
import zipfile

import openpyxl
import pytest

import sparsebandit as sb
from sparsebandit import formats
from sparsebandit.formats.nodes.points import read_points

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GRAPH = sb.Graph.from_edges([("a", "b"), ("b", "c")])
POINTS = "name,x,y\na,1,2\nb,4,3\nc,5,4\n"


@pytest.mark.parametrize(
    "below", ["Total,10,9", "TOTAL:,10,", "Summe,10,9\nMittelwert,3.33,3", ",,\nAverage,3.3333,3"]
)
def test_totals_are_no_points(save, below):
    with pytest.warns(UserWarning, match="skipped titles or totals"):
        assert read_points(save(POINTS + below)).ids.tolist() == ["a", "b", "c"]


def test_a_total_that_does_not_add_up_is_data(save):
    assert len(read_points(save(POINTS + "Total,7,1")).ids) == 4


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("first", ["", "7 2\n"])
def test_words_that_look_like_quotes_and_comments(save, gap, first):
    words = ["the", '"', ",", "#", "of", '"a', "%"]
    lines = [gap.join([word, f"0.{row + 1}", f"-{row}.5"]) for row, word in enumerate(words)]
    points = read_points(save(first.replace(" ", gap) + "\n".join(lines), "glove.txt"))
    assert points.ids.tolist() == words and points.values[5].tolist() == [0.6, -5.5]


@pytest.mark.parametrize(
    "text",
    [
        '"reward"\n"c" 3\n"a" 1\n"b" 2\n',
        '"x"\n"c" 3\n"a" 1\n"b" 2\n',
        '"node";"reward"\n"1";"c";3\n"2";"a";1,0\n"3";"b";2\n',
        '"size","reward"\n"c",9,3\n"a",9,1\n"b",9,2\n',
    ],
)
def test_row_names_of_r(save, text):
    assert sb.read_rewards(save(text), GRAPH).tolist() == [1, 2, 3]


@pytest.mark.parametrize("blank", [",", ""])
def test_a_header_above_a_blank_column_is_no_title(save, blank):
    text = f"ligand,temperature,yield\nXPhos,rt{blank}\nSPhos,40{blank}\ndppf,60{blank}\n"
    table = formats.read_table(save(text), header=True)
    assert table.columns == ["ligand", "temperature", "yield"] and table.text(1) == ["rt", "40", "60"]


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("units", [",(°C),(%)", "-,(°C),(%)"])
def test_units_below_unusual_names(save, units, header):
    text = f"ligand,heat,gain\n{units}\nXPhos,20,1\nSPhos,40,2\ndppf,60,3\n"
    with pytest.warns(UserWarning, match="on line 2"):
        table = formats.read_table(save(text), header=header)
    assert table.columns == ["ligand", "heat", "gain"] and table.text(1) == ["20", "40", "60"]


def test_a_decimal_comma_is_not_taken_for_row_names(save):
    with pytest.raises(sb.InputError, match="3 cells, not 2"):
        sb.read_rewards(save("node,reward\na,1,5\nb,2,5\nc,0,5\n"), GRAPH)


def workbook(path, rows, change=lambda xml: xml):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: change(archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def storing(value):
    return lambda xml: re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>%s</v>" % value, xml)


def test_a_strict_workbook(tmp_path):
    def strict(xml):
        usual = rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/"
        return re.sub(usual, rb"http://purl.oclc.org/ooxml/\1/", xml)

    path = workbook(tmp_path / "r.xlsx", [("node", "reward"), ("c", 3), ("a", 1), ("b", 2)], strict)
    assert sb.read_rewards(path, GRAPH).tolist() == [1, 2, 3]


def test_a_formula_needs_its_stored_value_once_it_is_used(tmp_path):
    rows = [(None, "node", "reward", "size"), (None, "a", 1, 5), (None, "b", "=1+1", 6), (None, "c", 3, 7)]
    for change in (storing(b""), storing(b"0")):
        path = workbook(tmp_path / "r.xlsx", rows, change)
        with pytest.raises(
            sb.InputError, match="row 3: column 'reward' holds a formula with no stored value"
        ):
            sb.read_rewards(path, GRAPH, missing_reward=0)
        assert sb.read_rewards(path, GRAPH, reward_column="size").tolist() == [5, 6, 7]
    assert sb.read_rewards(workbook(path, rows, storing(b"2")), GRAPH).tolist() == [1, 2, 3]


def test_formulas_that_would_leave_no_trace(tmp_path):
    for rows in ([(1, 2, "=A1"), (2, 3, "=A2")], [(1, 2), ("=B1", "=B1+1"), (3, 4)]):
        with pytest.raises(sb.InputError, match="formula with no stored value"):
            sb.read_graph(workbook(tmp_path / "g.xlsx", rows))
    rows = [("node", "reward"), ("a", 1), ("b", 2), ("c", 3), ("Total", "=SUM(B2:B4)")]
    with pytest.warns(UserWarning, match="totals on line 5"):
        assert sb.read_rewards(workbook(tmp_path / "r.xlsx", rows), GRAPH).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"ARROW1\0\0", "Feather"), (b"<!DOCTYPE html>", "web page"), (b'[{"node": 1}]', "JSON")],
)
def test_what_is_no_table_is_named(save, content, message):
    with pytest.raises(sb.InputError, match=message):
        formats.read_table(save(content))
