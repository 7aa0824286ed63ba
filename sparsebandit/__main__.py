"""The `sparsebandit` program: the command line, in a process that is its own to tune."""

import gc
import sys


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed, which takes a third of a short command."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def run() -> None:
    # Importing makes a million objects and hardly any garbage. Searching them would take a fifth of a run.
    gc.set_threshold(100_000)
    if sys.argv[1:2] in (["suggest"], ["campaign"]):
        sys.meta_path.insert(0, _WithoutPandas())
    from sparsebandit.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
