import pytest

import sparsebandit as sb


def test_text_is_no_flag():
    graph = sb.Graph.from_edges([(0, 1)])
    with pytest.raises(sb.InputError, match="clicks must be True or False"):
        sb.Environment(graph, [0, 1], clicks="false")
    with pytest.raises(sb.InputError, match="clicks must be True or False"):
        sb.make_policy("thompson", graph, clicks="false")
    with pytest.raises(sb.InputError, match="repeat must be True or False"):
        sb.compare(graph, sb.Environment(graph, [0, 1]), ["random"], steps=1, repeat="false")
