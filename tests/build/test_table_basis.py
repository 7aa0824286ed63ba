"""The graph, eigenpairs and features of a table."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import sparsebandit as sb
from sparsebandit.build import table_basis


def factorial(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def mixed():
    return factorial(
        base=["p", "q", "r", "s", "t", "u"], gas=list("vwxyz"), heat=[20, 40, 60, 80], dry=[0, 1]
    )


def scattered():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"a": rng.random(150), "b": rng.lognormal(size=150), "c": rng.choice(list("xyz"), 150)}
    )


def long_sequences():
    rng = np.random.default_rng(0)
    letters = np.tile(rng.choice(list("ACDEFGHIKL"), 60), (120, 1))
    letters[np.arange(120)[:, None], rng.integers(60, size=(120, 3))] = rng.choice(list("MNPW"), (120, 3))
    return pd.DataFrame({"sequence": ["".join(row) for row in letters]})


TABLES = {
    "factorial": mixed,
    "replicated": lambda: pd.concat([mixed()] * 2, ignore_index=True),
    "with gaps": lambda: mixed().sample(frac=0.9, random_state=0),
    "scattered": scattered,
    "long sequences": long_sequences,
    "wide": lambda: pd.DataFrame(np.random.default_rng(0).random((80, 150))).add_prefix("x"),
    "two rows": lambda: pd.DataFrame({"x": [1.5, 3.0]}),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_eigenpairs_are_the_laplacians(name):
    basis = sb.embed_table(TABLES[name](), cache=False)
    adjacency = basis.graph.adjacency.toarray()
    assert (adjacency == adjacency.T).all()
    degrees = adjacency.sum(axis=1)
    laplacian = np.diag(degrees) - adjacency
    if basis.laplacian == "regularized":
        roots = np.sqrt(degrees + degrees.mean())
        laplacian = np.eye(len(roots)) - adjacency / np.outer(roots, roots)
    assert basis.eigenvalues == pytest.approx(np.linalg.eigvalsh(laplacian)[: basis.k], abs=5e-3)
    assert laplacian @ basis.vectors == pytest.approx(basis.vectors * basis.eigenvalues, abs=2e-2)
    assert basis.vectors.T @ basis.vectors == pytest.approx(np.eye(basis.k), abs=1e-4)
    assert (basis.evidence.solver == "factorial") == (name in ("factorial", "replicated", "two rows"))


@pytest.mark.parametrize("name", ["factorial", "with gaps"])
def test_rows_are_joined_where_one_setting_differs_by_a_step(name):
    table = TABLES[name]()
    cells = table.to_numpy()
    differ = cells[:, None] != cells[None]
    near = np.abs(np.subtract.outer(table.heat.to_numpy(), table.heat.to_numpy())) <= 20
    joined = sb.embed_table(table, cache=False).graph.adjacency.toarray() > 0
    assert (joined == ((differ.sum(axis=2) == 1) & near)).all()


def test_the_features_multiply_out_to_a_product_kernel():
    """Three categories, with all terms but the one that would name single rows."""
    table = factorial(a=list("pqr"), b=list("stuv"), c=list("wxy"))
    features = sb.embed_table(table, cache=False).features
    weights = np.array([0.3, -0.5, 1.0])
    assert features.names == ("a", "b", "c", "interactions")
    matrix, variances = features.matrix.toarray(), np.exp(features.factors[:, :3] @ weights)[features.groups]
    shares = 2 / 3 * (np.array([3, 4, 3]) / 36 ** (1 / 3)) ** 0.7  # more levels, more weight
    terms = (table.to_numpy()[:, None] == table.to_numpy()[None]) * shares * np.exp(weights)
    total = (1 + shares).prod() - 1 - shares.prod()
    expected = (1 + terms).prod(axis=2) - 1 - terms.prod(axis=2)
    assert matrix * variances @ matrix.T == pytest.approx(expected / total, abs=1e-5)


@pytest.mark.parametrize("name", ["with gaps", "scattered", "long sequences"])
def test_the_order_of_rows_and_columns_changes_nothing(name):
    table = TABLES[name]().drop_duplicates().reset_index(drop=True)
    order = np.random.default_rng(1).permutation(len(table))
    first, second = (sb.embed_table(t, cache=False) for t in (table, table.iloc[order, ::-1]))
    assert (first.vectors[order] == second.vectors).all()
    assert (first.features.matrix[order] != second.features.matrix).nnz == 0
    assert (first.graph.adjacency[order][:, order] != second.graph.adjacency).nnz == 0


def test_the_unit_of_a_number_changes_nothing():
    table = scattered()
    first, second = (sb.embed_table(t, cache=False) for t in (table, table.assign(b=table.b * 1e-200)))
    assert first.features.matrix.toarray() == pytest.approx(second.features.matrix.toarray(), abs=1e-5)


def test_the_cache_is_reused_for_the_same_candidates_only(monkeypatch, tmp_path):
    monkeypatch.setenv("SPARSEBANDIT_CACHE", str(tmp_path))
    made, real = [], table_basis.table_features
    monkeypatch.setattr(table_basis, "table_features", lambda variables: made.append(1) or real(variables))
    table = mixed()
    first = sb.embed_table(table.assign(y=1.0), ignore=["y"])
    again = sb.embed_table(table.assign(y=table.heat)[::-1], ignore=["y"])
    assert len(made) == 1
    assert (first.features.matrix[::-1] != again.features.matrix).nnz == 0
    for count, changed in enumerate([table.replace({"heat": {80: 95}}), table[1:]], 2):
        assert sb.embed_table(changed).fingerprint == sb.embed_table(changed, cache=False).fingerprint
        assert len(made) == 2 * count - 1


def test_build_table_saves_a_basis_with_features_and_ids(cli, tmp_path):
    table = mixed().assign(code=[f"r{row}" for row in range(240)], y=np.arange(240) % 7)
    table.to_csv(source := tmp_path / "t.csv", index=False)
    arguments = ["build", "table", source, "--ignore", "y", "--id-column", "code", "--json", "-o"]
    result = cli(*arguments, tmp_path / "t.basis")
    assert json.loads(result.stdout)["columns"]["y"] == "left out: as asked"
    basis = sb.Basis.load(tmp_path / "t.basis")
    assert basis.ids.tolist() == table.code.tolist()
    assert basis.features.names == ("base", "dry", "gas", "heat", "interactions")
    settings = basis.features.settings
    assert [settings.record(row) for row in range(240)] == mixed().to_dict("records")
    assert settings.results == ("y",) and settings.describe(1) == "base=p, gas=v, heat=20, dry=1"
    before = source.read_bytes()
    cli(*arguments, source, status=2)
    assert source.read_bytes() == before
