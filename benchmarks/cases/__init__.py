"""One case for each public operation. `operations.py` runs them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from harness import Job


class Workload(NamedTuple):
    """`exact` is what the results are compared with, or a function from a result to its error."""

    run_tnet: Job
    peers: dict[str, Job]
    exact: Any = None


class Case(NamedTuple):
    """`build_workload(*sizes, dtype)` gives the jobs. The first size also grows tenfold."""

    build_workload: Callable[..., Workload]
    small: tuple[int, ...]
    large: tuple[int, ...]
    sizes: str
    dtypes: str


CASES: dict[str, Case] = {}


def register_case(
    name, small=(5, 3, 4), large=(37, 6, 44), sizes="{} cores of {}, rank {}", dtypes="dfDF"
):
    """Register a case. `dtypes` are NumPy's letters for those that the operation takes."""

    def register_builder(build_workload):
        CASES[name] = Case(build_workload, small, large, sizes, dtypes)
        return build_workload

    return register_builder
