"""The default memory limit, and refusing allocations that exceed it."""

import math

lazy import psutil

from tnet.errors import TooLargeError
from tnet.formatting import format_bytes
from tnet.validation import check_nonnegative
lazy from tnet.memory.cgroups import read_cgroup_memory_limit

MAX_UNCHECKED_BYTES = 1 << 26
"""Up to this size no limit is looked up: that reads files, which would dominate a small call."""


def resolve_memory_limit(n_bytes: float, memory_limit: float | None) -> float:
    """Return the limit for an allocation of `n_bytes`: `memory_limit`, or else the default.

    The default is infinite if `n_bytes` is at most `MAX_UNCHECKED_BYTES`.
    """
    if memory_limit is not None:
        return check_nonnegative(memory_limit, "memory_limit")
    return get_default_memory_limit() if n_bytes > MAX_UNCHECKED_BYTES else math.inf


def get_default_memory_limit() -> float:
    """Return half of the machine's memory, or of its container's limit if lower, in bytes."""
    return float(min(psutil.virtual_memory().total, read_cgroup_memory_limit()) / 2)


def require_memory(n_bytes: float, description: str, advice: str = "") -> None:
    """Raise `TooLargeError` if `n_bytes` exceeds the default memory limit.

    `description` and `advice` are the subject and the last sentence of the message.
    """
    if n_bytes > MAX_UNCHECKED_BYTES and n_bytes > (limit := get_default_memory_limit()):
        raise TooLargeError(
            f"{description} needs {format_bytes(n_bytes)}, and the limit is "
            f"{format_bytes(limit)}. {advice}".strip()
        )
