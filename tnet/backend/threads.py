"""Running a long series of small products and solves on one BLAS thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

lazy from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit is global to the process, so the last of overlapping users removes it."""

    lock = threading.Lock()
    user_count = 0
    stack = ExitStack()


@contextmanager
def use_one_blas_thread() -> Iterator[None]:
    """Limit NumPy's and SciPy's BLAS to one thread each, so that their pools do not compete.

    Results then also do not depend on the number of cores.
    """
    with _SharedLimit.lock:
        if not _SharedLimit.user_count:
            _SharedLimit.stack.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _SharedLimit.user_count += 1
    try:
        yield
    finally:
        with _SharedLimit.lock:
            _SharedLimit.user_count -= 1
            if not _SharedLimit.user_count:
                _SharedLimit.stack.close()


def has_one_blas_thread() -> bool:
    """Return whether `use_one_blas_thread` is in effect."""
    return _SharedLimit.user_count > 0


@cache
def _get_controller() -> Any:
    import_module("scipy.linalg")  # A controller knows only the libraries that are loaded.
    return ThreadpoolController()
