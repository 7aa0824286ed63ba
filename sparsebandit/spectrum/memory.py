"""What an embedding will need, known before any of it is spent."""


def estimate_memory(n_nodes: int, n_edges: int, k: int) -> int:
    """Bytes that `embed` needs at its peak, beside the graph."""
    k = min(k, n_nodes)
    if n_nodes <= max(1500, 6 * k):
        return 40 * n_nodes**2
    return 4 * n_nodes * (4 * k + 150) + 150 * n_edges
