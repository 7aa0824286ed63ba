import pytest

import sparsebandit as sb


@pytest.fixture
def save(tmp_path):
    def write(content, name="g.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    return lambda content, name="g.csv", **options: sb.read_graph(save(content, name), **options)
