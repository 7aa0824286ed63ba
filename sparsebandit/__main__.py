"""The `sparsebandit` program: the command line, in a process that is its own to tune."""

import gc
import sys

_WITHOUT_USERS_CODE = ("suggest", "campaign", "embed", "population")


def run() -> None:
    # Importing makes a million objects and hardly any garbage. Searching them would take a fifth of a run.
    gc.set_threshold(100_000)
    if sys.argv[1:2] and sys.argv[1] in _WITHOUT_USERS_CODE:
        # pyarrow imports pandas wherever it is installed, only to ask whether a list is a Series.
        sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    from sparsebandit.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
