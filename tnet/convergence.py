"""The one convergence loop, which sweeps and message passing share."""

import itertools
from collections.abc import Iterable, Sequence
from enum import Enum, auto


class Status(Enum):
    """What an iteration concludes from its latest pass.

    Attributes
    ----------
    CONTINUE
        Another pass may improve the result.
    CONVERGED
        The result meets its tolerance.
    STOPPED
        The iteration ends without meeting it: it has stalled, or has used up its budget.
    """

    CONTINUE = auto()
    CONVERGED = auto()
    STOPPED = auto()


def run_until_converged(passes: Iterable[Status], max_passes: int) -> bool:
    """Run `passes` until one ends the iteration or `max_passes` are done; True if it converged."""
    for status in itertools.islice(passes, max_passes):
        if status is not Status.CONTINUE:
            return status is Status.CONVERGED
    return False


def has_stalled(errors: Sequence[float], window: int, ratio: float) -> bool:
    """Test whether an iteration has stopped lowering its error.

    Parameters
    ----------
    errors : sequence of float
        The error after each pass.
    window : int
        The number of passes that may go without progress.
    ratio : float
        Progress is an error of at most this share of the least one before the window.

    Returns
    -------
    bool
        True if none of the last `window` passes has made progress.
    """
    return len(errors) > window and min(errors[-window:]) > ratio * min(errors[:-window])
