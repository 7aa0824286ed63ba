"""Features from tables and matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.build.attributes.reading import read_features
from sparsebandit.tables import cells

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
N = 450
GRAPH = sb.Graph.from_edges([(node, node + 1) for node in range(N - 1)])
RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.integers(1, 9, (N, 80)) / 2 * (RANDOM.random((N, 80)) < 0.05)
FRAME = pd.DataFrame(COUNTS).add_prefix("f").rename_axis("node").sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: FRAME.to_csv(path),
        lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
        lambda path: FRAME.to_csv(path, sep=" ", header=False, float_format="%.3f"),
        lambda path: pd.concat([FRAME, FRAME[:3]]).to_csv(path),
        lambda path: FRAME.to_parquet(path),
        lambda path: sparse.save_npz(path, sparse.csc_array(COUNTS.astype(np.float32))),
    ],
)
def test_many_zeros_stay_sparse(write, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "_BLOCK_BYTES", 50_000)
    write(tmp_path / "f.npz")
    matrix = read_features(tmp_path / "f.npz", GRAPH).matrix
    assert matrix.nnz == np.count_nonzero(COUNTS) and np.array_equal(matrix.toarray(), COUNTS)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("7" + ",1" * 80, "line 452: node 7 has another value"),
        ("007" + ",0" * 80, "line 452.*not in the graph.*leading zeros"),
        ("7,x" + ",0" * 79, "line 452: node 7 has another value"),
    ],
)
def test_a_late_fault_in_a_wide_table_is_named(tmp_path, last, message):
    (tmp_path / "f.csv").write_text(f"{FRAME.to_csv()}{last}\n")
    with pytest.raises(sb.InputError, match=message):
        read_features(tmp_path / "f.csv", GRAPH)


def test_the_rows_of_a_matrix(tmp_path):
    np.save(path := tmp_path / "f.npy", np.array([10, 11, 12], dtype=np.float16))

    def values(ids):
        return read_features(path, sb.Graph.from_edges([], ids=ids)).matrix[:, 0].tolist()

    assert values([2, 0, 1]) == values([3, 1, 2]) == [12, 10, 11]
    with pytest.warns(UserWarning, match="in the order of the graph's ids"):
        assert values(["b", "a", "c"]) == [10, 11, 12]
    with pytest.warns(UserWarning, match="3 rows for 2 nodes"):
        assert values([0, 2]) == [10, 12]
    with pytest.raises(sb.InputError, match="3 rows, but the graph has 2"):
        values(["a", "b"])


@pytest.mark.parametrize("width", [3, 80])
def test_some_nodes_may_lack_a_row(width):
    frame = FRAME.drop(index=5).iloc[:, :width].assign(f0=2.0)
    read = read_features(frame, GRAPH)
    assert np.flatnonzero(~read.listed).tolist() == [5]
    matrix = read.matrix.toarray() if width == 80 else read.matrix
    expected = frame.reindex(range(N), fill_value=0 if width == 80 else np.nan)
    assert np.array_equal(matrix, expected, equal_nan=True)
