"""The exceptions. A message says what is wrong, where, and what to do."""


class SparseBanditError(Exception):
    """The base of every error that sparsebandit raises on purpose.

    Its message says what is wrong, where, and what to do. The command line prints it and exits with status 2.

    ```python
    try:
        sb.read_graph("absent.csv")
    except sb.SparseBanditError as error:
        print(error)
    ```
    """


class InputError(SparseBanditError, ValueError):
    """A file, an argument or a reward cannot be used as given. It is also a `ValueError`.

    ```python
    graph.row_of("nobody")  # raises InputError
    ```
    """


class LimitError(InputError):
    """An `InputError` for a job that is past a stated limit, or would not fit in memory.

    ```python
    sb.generators.lattice((100_000, 100_000))  # raises LimitError
    ```
    """


class UnavailableError(InputError):
    """An `InputError` for a campaign whose store cannot be used now: its server is down, its disk is full, or
    it stays locked. The same call may work later.

    ```python
    basis.save("served.basis")
    try:
        picks = sb.Campaign.create("served.db", "served.basis").ask(5, key="request-17")
    except sb.UnavailableError:
        picks = []  # answer "try again", and ask under the same key then
    ```
    """


class ConvergenceError(SparseBanditError):
    """An eigensolver could not reach the accuracy asked for. Try a larger `tol`, or another `solver`.

    ```python
    try:
        precise = sb.embed(graph, k=10, tol=1e-8)
    except sb.ConvergenceError:
        precise = sb.embed(graph, k=10)
    ```
    """


class ExhaustedError(SparseBanditError):
    """Fewer nodes are left to offer than were asked for.

    ```python
    sb.SpectralTS(basis).select_many(3, among=[0, 1])  # raises ExhaustedError
    ```
    """
