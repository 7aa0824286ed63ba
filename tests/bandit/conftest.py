import numpy as np
import pytest

import sparsebandit as sb


@pytest.fixture(scope="session")
def plane():
    """A basis of 2,000 random points joined to their neighbours."""
    return sb.embed(sb.nearest_graph(np.random.default_rng(0).random((2000, 2)), neighbours=6), 30)


@pytest.fixture(scope="session")
def hills(plane):
    """Rewards on the plane that are smooth, with deviation 1."""
    values = plane.vectors[:, 1:12] @ np.random.default_rng(1).normal(size=11)
    return values / values.std()


@pytest.fixture(params=["SpectralTS", "SpectralUCB"])
def kind(request):
    return getattr(sb, request.param)


@pytest.fixture
def play():
    def steps(policy, rewards, count):
        nodes = []
        for _ in range(count):
            nodes.append(policy.select())
            policy.update(nodes[-1], rewards[nodes[-1]])
        return nodes

    return steps
