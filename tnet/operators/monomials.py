"""Local terms in a normal form: a coefficient times a product of matrices of spectral norm 1."""

import cmath
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.conversion import build_non_finite_error, read_array
from tnet.backend.gradients import require_untracked
from tnet.backend.namespaces import Array, to_numpy
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.linalg.scaled import Scaled
from tnet.validation import is_integer

type Symbol = bytes
"""The complex entries of a normalized matrix, in a form that can be hashed."""

type Monomial = frozenset[tuple[int, Symbol]]
"""A product of matrices other than the identity, as pairs of a site and a symbol."""

IDENTITY_SYMBOL: Symbol = b""
"""The symbol of the identity matrix of any size."""

MAX_CACHED_MATRICES = 64
"""The normalized matrices that are cached. Most operators repeat a few on every site."""

MAX_GROUP_BITS = 20
"""Kinds of terms that differ more in size are rounded apart, so that each keeps ten digits."""


class Term(NamedTuple):
    """`coefficient` times `monomial`. The mantissa is 0, or has a magnitude in [1, 2)."""

    coefficient: Scaled
    monomial: Monomial


def read_term(term: Any, index: int, site_sizes: Sequence[int]) -> Term:
    """Return the normal form of a user's term, which has this `index` in their list."""
    if not isinstance(term, (tuple, list)) or len(term) != 2 or not isinstance(term[1], Mapping):
        raise ArgumentTypeError(f"Term {index} must be (coefficient, {{site: matrix, ...}}).")
    require_untracked(term, "local_operator()")
    coefficient, matrices = term
    factors = [complex(read_array(coefficient, "A coefficient").item())]
    pairs = []
    for site, argument in matrices.items():
        if not is_integer(site) or not 0 <= site < len(site_sizes):
            raise ArgumentError(
                f"Term {index} names site {site!r}, of sites 0 to {len(site_sizes) - 1}."
            )
        matrix = to_numpy(read_array(argument, f"Term {index}"))
        if matrix.shape != (site_sizes[site],) * 2:
            raise ArgumentError(
                f"Term {index} has a matrix of shape {matrix.shape} on site {site}, whose size is "
                f"{site_sizes[site]}. Give the sizes with shape=."
            )
        symbol, factor = _normalize_matrix(matrix.astype(complex).tobytes())
        factors.append(factor)
        if symbol != IDENTITY_SYMBOL:
            pairs.append((int(site), symbol))
    return Term(_multiply_factors(factors, index), frozenset(pairs))


def _multiply_factors(factors: Sequence[complex], term_index: int) -> Scaled:
    """Return the product. `Scaled` arithmetic would cost more than the rest of reading a term."""
    mantissa = 1 + 0j
    exponent = 0
    for factor in factors:
        mantissa *= factor
        if not cmath.isfinite(mantissa):
            raise build_non_finite_error(f"Term {term_index}")
        shift = math.frexp(abs(mantissa))[1] - 1
        mantissa /= 2.0**shift
        exponent += shift
    return Scaled(mantissa, exponent)


@lru_cache(maxsize=MAX_CACHED_MATRICES)
def _normalize_matrix(data: bytes) -> tuple[Symbol, complex]:
    """Return a matrix as one of spectral norm 1, which is real if it can be, and a factor.

    The factor is NaN if an entry is not finite.
    """
    entries = np.frombuffer(data, complex)
    if not np.isfinite(entries).all():
        return IDENTITY_SYMBOL, math.nan
    if not entries.any():
        return IDENTITY_SYMBOL, 0
    largest_entry = complex(entries[abs(entries).argmax()])
    size = math.isqrt(len(entries))
    matrix = entries.reshape(size, size) / largest_entry
    if (matrix == np.eye(size)).all():
        return IDENTITY_SYMBOL, largest_entry
    spectral_norm = float(np.linalg.norm(matrix, 2))
    # Adding 0 turns -0.0 into 0.0, so that equal matrices have equal bytes.
    return (matrix / spectral_norm + 0).tobytes(), largest_entry * spectral_norm


def stack_matrices(symbols: Sequence[Symbol], size: int) -> Array:
    """Return one flattened matrix of this `size` in each row, with a real dtype if all are real."""
    rows = [
        np.eye(size).ravel() if symbol == IDENTITY_SYMBOL else np.frombuffer(symbol, complex)
        for symbol in symbols
    ]
    stack = np.array(rows)
    return stack if stack.imag.any() else stack.real


def group_by_magnitude(terms: Sequence[Term]) -> list[list[Term]]:
    """Return the nonzero terms in one or more groups of similar magnitude, largest first.

    Terms of one kind, which is their set of matrices, stay together.
    """
    kinds: dict[frozenset[Symbol], list[Term]] = {}
    for term in terms:
        if term.coefficient.mantissa:
            kinds.setdefault(frozenset([symbol for _, symbol in term.monomial]), []).append(term)
    exponents = {kind: max([x.coefficient.exponent for x in kinds[kind]]) for kind in kinds}
    groups: list[list[Term]] = []
    group_exponent = math.inf
    for kind in sorted(kinds, key=exponents.__getitem__, reverse=True):
        if exponents[kind] < group_exponent - MAX_GROUP_BITS:
            groups.append([])
            group_exponent = exponents[kind]
        groups[-1] += kinds[kind]
    return groups or [[]]
