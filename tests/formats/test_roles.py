"""An input with more columns, in another order and spelling, gives the clean result or names the column."""

import csv
from itertools import product
from random import Random

import pytest

import sparsebandit as sb
from sparsebandit.build.candidates import read_candidates
from tests.formats.reference import edges_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IRRELEVANT = {
    "row_id": lambda random, row: row + 1,
    "Unnamed: 0": lambda random, row: row,
    "uuid": lambda random, row: f"{random.getrandbits(64):x}",
    "Versuch": lambda random, row: row + 1,
    "notes": lambda random, row: random.choice(["", "", "redo, later", "ok"]),
    "created": lambda random, row: f"2025-03-{1 + row % 28:02} 10:{row % 60:02}:00",
    "site": lambda random, row: "north",
    "version": lambda random, row: 3,
    "spare": lambda random, row: "",
    "link": lambda random, row: f"see page {random.getrandbits(40)}",
}
IN_LOGS = {
    "price": lambda random, row: random.randint(100, 9999) / 100,
    "sessionId": lambda random, row: random.randint(1, 40),
    "timestamp": lambda random, row: 1_700_000_000 + random.randint(0, 10**6),
    "category": lambda random, row: random.choice(["shoes", "hats"]),
    "zq": lambda random, row: random.random(),
}
IDS = ["{}", "{}.0", " {} ", "{:.18e}"]
NUMBERS = ["{}", "{:.4f}", "{:e}", " {}", "{:+}", "{:.17g}"]


def disturbed(random, columns, ids, extras):
    """The columns with others among them, in another order, and with each number respelled."""
    rows, result = len(next(iter(columns.values()))), {}
    for name, cells in columns.items():
        forms = random.sample(IDS if name in ids else NUMBERS, 2)
        result[name] = [
            cell if isinstance(cell, str) else random.choice(forms).format(cell) for cell in cells
        ]
    for name in random.sample(sorted(extras), random.randint(1, 3)):
        result[name] = [extras[name](random, row) for row in range(rows)]
    return {name: result[name] for name in random.sample(list(result), len(result))}


def edge_list(random):
    pairs = random.sample([(u, v) for u in range(100, 120) for v in range(100, u)], 40)
    names = random.choice([("source", "target"), ("gene_a", "gene_b"), ("from_id", "to_id"), ("who", "whom")])
    columns = dict(zip(names, zip(*pairs, strict=True), strict=True))
    columns["weight"] = [random.randint(1, 40) / 8 for _ in pairs]
    return columns, names, IRRELEVANT | IN_LOGS, lambda path: edges_of(sb.read_graph(path))


def sheet(random):
    rows = list(product(["L1", "L2", "NA"], [20, 40, 60, 80], [0.1, 0.3, 0.7]))
    columns = dict(zip(("ligand", "heat", "dose"), zip(*rows, strict=True), strict=True))
    columns["yield"] = [random.choice(["", "", random.randint(1, 400) / 4]) for _ in rows]
    extras = IRRELEVANT | {
        "purity": lambda random, row: 0 if columns["yield"][row] == "" else random.random(),
        "mass": lambda random, row: "" if columns["yield"][row] == "" else random.random(),
    }

    def read(path):
        found = read_candidates(path, target="yield")
        return [(c.name, c.levels[c.codes].tolist()) for c in found.columns], str(found.results.tolist())

    return columns, (), extras, read


def log(random):
    pairs = random.sample(list(product(range(1, 12), range(500, 520))), 60)
    names = random.choice([("user", "item"), ("visitorid", "itemid"), ("CustomerID", "sku")])
    columns = dict(zip(names, zip(*pairs, strict=True), strict=True))
    if random.random() < 0.5:
        columns["rating"] = [random.randint(1, 10) / 2 for _ in pairs]

    def read(path):
        found = sb.read_ratings(path)
        return found.users.tolist(), found.items.tolist(), found.matrix.toarray().tolist()

    return columns, names, IRRELEVANT | IN_LOGS | {"quantity": lambda random, row: random.randint(1, 5)}, read


@pytest.fixture(scope="module")
def basis(tmp_path_factory):
    path = tmp_path_factory.mktemp("roles") / "chain.basis"
    sb.embed(sb.Graph.from_edges([(node, node + 1) for node in range(100, 130)]), k=4).save(path)
    return path


def results(random, basis):
    nodes = random.sample(range(100, 130), 8)

    def read(path):
        campaign = sb.Campaign.create(path.with_suffix(".db"), basis=basis)
        campaign.tell(path)
        return [(trial["node"], trial["reward"]) for trial in campaign.export()]

    return {"node": nodes, "reward": [random.randint(-9, 9) / 4 for _ in nodes]}, ["node"], IRRELEVANT, read


def known_rewards(random):
    graph, nodes = (
        sb.Graph.from_edges([(n, n + 1) for n in range(100, 130)]),
        random.sample(range(100, 130), 9),
    )
    name = random.choice(["node", "page", "page_id"])
    columns = {name: nodes, random.choice(["reward", "sales"]): [random.randint(1, 9) / 4 for _ in nodes]}
    return columns, [name], IRRELEVANT, lambda path: sb.read_rewards(path, graph, missing_reward=0).tolist()


@pytest.mark.parametrize("kind", [edge_list, sheet, log, results, known_rewards])
def test_what_is_irrelevant_changes_nothing(kind, tmp_path, request):
    def saved(name, columns):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return tmp_path / name

    seeds, refused = 10 if kind is results else 40, 0
    for seed in range(seeds):
        random = Random(seed)
        columns, ids, extras, read = kind(
            random, *[request.getfixturevalue("basis")] if kind is results else []
        )
        expected = read(saved(f"clean{seed}.csv", columns))
        changed = disturbed(random, columns, ids, extras)
        try:
            assert read(saved(f"changed{seed}.csv", changed)) == expected, (seed, list(changed))
        except sb.InputError as error:
            assert any(repr(name) in str(error) for name in changed.keys() - columns.keys()), seed
            refused += 1
    assert refused <= seeds // 4
