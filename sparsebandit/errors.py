"""The exceptions. A message says what is wrong, where, and what to do."""


class SparseBanditError(Exception):
    """Base of every error that sparsebandit raises on purpose."""


class InputError(SparseBanditError, ValueError):
    """A file, an argument or a reward cannot be used as given."""


class LimitError(InputError):
    """The job is past a stated limit, or would not fit in memory."""


class ConvergenceError(SparseBanditError):
    """An eigensolver could not reach the accuracy asked for."""


class ExhaustedError(SparseBanditError):
    """Fewer nodes are left to offer than were asked for."""
