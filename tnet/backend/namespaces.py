"""The array library, device and gradient tracking of an array."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np
lazy from array_api_compat import array_namespace

type Array = Any
"""A NumPy array, or one of any library that follows the array API standard."""

NUMPY_TYPES = (np.ndarray, np.generic)
"""A constant, since building a union for `isinstance` costs more than most calls that test it."""


def get_namespace(array: Array) -> Any:
    """Return the module whose functions work on `array`."""
    if isinstance(array, NUMPY_TYPES):
        return np
    return array_namespace(array)


def use_full_precision[**P, T](call: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public call that multiplies matrices, so that JAX does so at full precision.

    Its default on a GPU keeps about three decimal digits.
    """

    @wraps(call)
    def call_at_full_precision(*args: P.args, **kwargs: P.kwargs) -> T:
        if (jax := sys.modules.get("jax")) is None:
            return call(*args, **kwargs)
        with jax.default_matmul_precision("highest"):
            return call(*args, **kwargs)

    return call_at_full_precision


def is_foreign(data: Any) -> bool:
    """Return whether `data` is an array of a library other than NumPy."""
    # The type is tested, since a DataFrame has an attribute for each of its columns.
    return hasattr(type(data), "device") and not isinstance(data, NUMPY_TYPES)


def find_foreign_array(arrays: Iterable[Array]) -> Array | None:
    """Return the first array of a library other than NumPy, or None."""
    for array in arrays:
        if not isinstance(array, NUMPY_TYPES):
            return array
    return None


def get_device(array: Array) -> Any:
    """Return the device of `array`, or None if JAX is tracing it."""
    return getattr(array, "device", None)


def detach_array(array: Array) -> Array:
    """Return `array` without gradient tracking."""
    if hasattr(array, "detach"):
        return array.detach()
    return sys.modules["jax"].lax.stop_gradient(array) if is_tracked(array) else array


def is_tracked(array: Any) -> bool:
    """Return whether PyTorch or JAX would differentiate the results of operations on `array`."""
    if type(array) is np.ndarray:
        return False
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        has_tangent = torch.autograd.forward_ad.unpack_dual(array).tangent is not None
        return has_tangent or (array.requires_grad and torch.is_grad_enabled())
    return (jax := sys.modules.get("jax")) is not None and isinstance(array, jax.core.Tracer)


def to_numpy(array: Array) -> Array:
    """Return the values of `array` as a NumPy array in host memory."""
    if type(array) is np.ndarray:
        return array
    if isinstance(array, NUMPY_TYPES):
        return np.asarray(array)
    if hasattr(array, "detach"):
        return array.numpy(force=True)
    return array.get() if hasattr(array, "get") else np.asarray(detach_array(array))
