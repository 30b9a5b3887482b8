"""Validation of the scalar arguments that many calls share."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from tnet.errors import ArgumentError, ArgumentTypeError

type Seed = Any
"""Any argument of `numpy.random.default_rng`."""


def is_integer(value: Any) -> bool:
    """Return whether `value` is a Python or NumPy integer. A bool is not."""
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def check_integer(value: Any, parameter_name: str, minimum: int = 1) -> int:
    """Return `value` as an int, or raise `ArgumentError` unless it is one of at least `minimum`."""
    if is_integer(value) and value >= minimum:
        return int(value)
    error_type = ArgumentError if is_integer(value) else ArgumentTypeError
    raise error_type(f"{parameter_name} must be an integer of at least {minimum}, not {value!r}.")


def check_integers(
    values: Any, parameter_name: str, length: int | None = None, minimum: int = 1
) -> tuple[int, ...]:
    """Return `values` as ints of at least `minimum`. A scalar is repeated `length` times."""
    is_scalar = isinstance(values, str) or getattr(values, "ndim", 1) == 0
    if is_scalar or not isinstance(values, Iterable):
        return (check_integer(values, parameter_name, minimum),) * (1 if length is None else length)
    description = f"Each entry of {parameter_name}"
    integers = tuple([check_integer(value, description, minimum) for value in values])
    if length is not None and len(integers) != length:
        raise ArgumentError(
            f"{parameter_name} must be one integer or {length} of them, not {len(integers)}."
        )
    return integers


def check_nonnegative(value: Any, parameter_name: str) -> float:
    """Return `value` as a float, or raise `ArgumentError` if it is negative, NaN or no number."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if is_real and float(value) >= 0:
        return float(value)
    error_type = ArgumentError if is_real else ArgumentTypeError
    raise error_type(f"{parameter_name} must be a number of at least 0, not {value!r}.")


def check_executor(executor: Any) -> None:
    """Raise `ArgumentTypeError` unless `executor` is None or can run tasks."""
    if executor is not None and not hasattr(executor, "submit"):
        raise ArgumentTypeError(
            f"executor must be a concurrent.futures executor or a Dask Client, not {executor!r}."
        )


def check_option[T](value: T, parameter_name: str, options: Iterable[Any]) -> T:
    """Return `value`, or raise `ArgumentError` unless it is one of `options`."""
    options = list(options)
    # An array would be compared with each option entry by entry.
    if not isinstance(value, (str, int, type(None))) or value not in options:
        raise ArgumentError(
            f"{parameter_name} must be one of {', '.join(map(repr, options))}, not {value!r}."
        )
    return value


def make_generator(rng: Seed) -> np.random.Generator:
    """Return `numpy.random.default_rng(rng)`, or raise `ArgumentTypeError`."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"rng must be a seed or a NumPy Generator, not {rng!r}.") from error
