"""The `sparsebandit` program: the command line, in a process that is its own to tune."""

import gc


def run() -> None:
    # Importing makes a million objects and hardly any garbage. Searching them would take a fifth of a run.
    gc.set_threshold(100_000)
    from sparsebandit.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
