"""The validated options of a training run."""

from typing import Any, NamedTuple

from tnet.learn.losses import Loss
from tnet.linalg.scaled import scale_by_power_of_two
from tnet.linalg.truncation import TruncationOptions
from tnet.memory.limits import get_default_memory_limit
from tnet.validation import check_nonnegative, check_option

SITE_COUNTS = {"dmrg": 2, "alternating": 1}
"""The number of nodes that each method updates at a time."""

MAX_SWEEPS = 1e9
"""An infinite `n_sweeps` becomes this, so that sweeps and moves can be counted in integers."""

MAX_RIDGE_EXPONENT = 60
"""A rescaled ridge grows by at most 2 to this power, so that it stays finite in float32."""


class TrainingOptions(NamedTuple):
    """The parameters of `train`, with `method` as `n_sites`.

    With `has_free_intercept`, the ridge does not penalize the outputs at features (1, 0, …).
    """

    n_sites: int
    loss: Loss
    truncation: TruncationOptions
    n_sweeps: float
    learning_rate: float | None
    orthogonalize: bool
    ridge: float
    memory_limit: float
    progress: bool | None
    has_free_intercept: bool = False

    @classmethod
    def read_arguments(
        cls,
        *,
        method: str,
        loss: Loss,
        truncation: TruncationOptions,
        n_sweeps: float,
        learning_rate: float | None,
        orthogonalize: bool,
        ridge: Any,
        memory_limit: float | None,
        progress: bool | None,
    ) -> TrainingOptions:
        """Validate a user's arguments, and fill in the default `memory_limit`."""
        n_sites = SITE_COUNTS[check_option(method, "method", SITE_COUNTS)]
        if learning_rate is not None:
            learning_rate = check_nonnegative(learning_rate, "learning_rate")
        if memory_limit is None:
            memory_limit = get_default_memory_limit()
        return cls(
            n_sites=n_sites,
            loss=loss,
            truncation=truncation,
            n_sweeps=min(check_nonnegative(n_sweeps, "n_sweeps"), MAX_SWEEPS),
            learning_rate=learning_rate,
            orthogonalize=bool(orthogonalize) or n_sites == 2,
            ridge=check_nonnegative(ridge, "ridge"),
            memory_limit=check_nonnegative(memory_limit, "memory_limit"),
            progress=progress,
        )


def rescale_ridge(ridge: float, exponent: int) -> float:
    """Return the ridge that gives the same penalty once the weights are times `2**exponent`."""
    return float(scale_by_power_of_two(ridge, min(-2 * exponent, MAX_RIDGE_EXPONENT)))
