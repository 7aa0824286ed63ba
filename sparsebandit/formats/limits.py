"""The limits on input. Each lies well above real use, and is checked before memory is spent."""

from sparsebandit.errors import LimitError

FILE_BYTES = 4 * 10**9
LINE_BYTES = 64 * 10**6
COLUMNS = 100_000
NODES = 500 * 10**6
# Real edge lists shrink up to about 50 times; a run of one repeated line shrinks 1,000 times or more.
EXPANSION = 200
FREELY_EXPANDED_BYTES = 32 * 10**6
# Isolated nodes take no room in a file, so a header may claim this many without the bytes to show for them.
FREELY_CLAIMED_NODES = 10 * 10**6


def check_size(name: str, size: int, packed_size: int) -> None:
    if size > FILE_BYTES:
        raise LimitError(f"{name} holds more than {FILE_BYTES / 1e9:g} GB, which is the limit. Use a part.")
    if size > max(FREELY_EXPANDED_BYTES, EXPANSION * packed_size):
        raise LimitError(
            f"{name} expands to more than {EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first."
        )


def check_nodes(name: str, claimed: int, file_size: int) -> None:
    if claimed > min(NODES, max(FREELY_CLAIMED_NODES, file_size)):
        raise LimitError(
            f"{name} claims {claimed:,} nodes in {file_size:,} bytes. The limit is {NODES:,} nodes, and one "
            f"for each byte beyond {FREELY_CLAIMED_NODES:,}. Check its header."
        )


def check_shape(name: str, rows: int, columns: int, filled: int) -> None:
    """Short rows are padded, so a few very long ones could make a small file into a huge table."""
    if columns > COLUMNS:
        raise LimitError(
            f"{name} has {columns:,} columns, and the limit is {COLUMNS:,}. Check its line ends."
        )
    if rows * columns > 100 * filled + 10**7:
        raise LimitError(
            f"{name} has {columns:,} columns, but under 1% of its cells exist. Check its header."
        )
