"""What a search for ranks optimizes: the size at a given error, or the error at a given size."""

from typing import NamedTuple


class Goal(NamedTuple):
    """The fewest parameters within `rtol`, or the least error within `max_parameters`.

    `max_parameters` takes precedence: it always holds, and errors below `rtol` count as equal.
    `rtol` is positive, since a call without one asks for rounding error.
    """

    rtol: float
    max_parameters: int | None = None

    def is_met(self, parameter_count: int, error: float) -> bool:
        """Return whether a network is within `max_parameters` or, without that, within `rtol`."""
        if self.max_parameters is None:
            return error <= self.rtol
        return parameter_count <= self.max_parameters

    def build_sort_key(self, parameter_count: int, error: float) -> tuple[int, float, int, float]:
        """Return a key that is smaller for a better network."""
        excess = max(parameter_count - (self.max_parameters or parameter_count), 0)
        return excess, max(error, self.rtol), parameter_count, error
