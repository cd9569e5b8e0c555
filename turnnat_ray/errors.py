"""The errors that users are meant to read."""


class TurnNatError(Exception):
    """An error whose message is complete without a traceback."""

    exit_code = 1


class InputError(TurnNatError):
    """A bad option or file. Inside a run it costs one item, not the run."""

    exit_code = 2


class RunError(TurnNatError):
    """A fault that ends the run wherever it is raised."""
