"""Arithmetic on `Scaled`, against exact fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tnet
from tnet import Scaled
from tnet.linalg.scaled import Rescaling, compute_norm, compute_ratio, extract_exponent

mantissas = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.builds(Scaled, mantissas | mantissas.map(np.array), st.integers(-5000, 5000))
operands = scalars | mantissas | st.integers(-(10**400), 10**400)


def to_fraction(value):
    if isinstance(value, Scaled):
        return Fraction(float(value.mantissa)) * Fraction(2) ** value.exponent
    return Fraction(value)


@given(scalars, operands, st.booleans())
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_rounds_as_floats_do_at_any_scale(operation, first, second, is_swapped):
    left, right = (second, first) if is_swapped else (first, second)
    if operation is operator.truediv and not to_fraction(right):
        right = 3
        left = first
    expected = operation(to_fraction(left), to_fraction(right))
    is_sum = operation in (operator.add, operator.sub)
    size = abs(to_fraction(left)) + abs(to_fraction(right)) if is_sum else abs(expected)
    assert abs(to_fraction(operation(left, right)) - expected) <= size / 2**51


@given(scalars, scalars)
def test_order_is_that_of_the_values(left, right):
    for compare in (operator.lt, operator.le, operator.gt, operator.ge):
        assert compare(left, right) == compare(to_fraction(left), to_fraction(right))


@given(st.floats(1e-300, 1e300), st.integers(-5000, 5000))
def test_the_square_of_the_root_is_the_value(mantissa, exponent):
    value = Scaled(mantissa, exponent)
    assert compute_ratio(value.sqrt().squared(), value) == pytest.approx(1, rel=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64, float, complex])
def test_arrays_combine_entry_by_entry_and_keep_their_dtype(dtype):
    array = np.array([1, -2, 3], dtype)
    huge = Scaled(array, 4000)
    result = ((array * huge + 2.0 * huge) / Scaled(1.0, 4000)).value()
    assert result.dtype == dtype
    np.testing.assert_allclose(result, array * array + 2 * array)
    assert compute_ratio(compute_norm(huge), Scaled(14**0.5, 4000)) == pytest.approx(1)


def test_the_results_of_contractions_divide():
    net = tnet.Network({f"n{k}": ([10.0, 20.0], "i") for k in range(400)})
    probability = tnet.contract_scaled(net.select({"i": 0})) / tnet.contract_scaled(net)
    assert float(probability) == pytest.approx(1 / (1 + 2.0**400), rel=1e-12, abs=0)


@pytest.mark.parametrize("exponent, word", [(2000, "overflows"), (-2000, "underflows")])
def test_a_value_beyond_the_range_of_floats_is_an_error(exponent, word):
    with pytest.raises(tnet.errors.RangeError, match=f"{word} float64"):
        float(Scaled(1.0, exponent))


@pytest.mark.parametrize(
    "policy, largest_kept",
    [(Rescaling.LAZY, 1e50), (Rescaling.EAGER, 1e9), (Rescaling.ALWAYS, 1.0)],
)
def test_each_policy_copies_only_arrays_beyond_its_limit(policy, largest_kept):
    kept = np.array([largest_kept])
    assert extract_exponent(kept, policy=policy).mantissa is kept
    rescaled = extract_exponent(1000 * kept, policy=policy)
    assert 0.5 <= rescaled.mantissa[0] < 1
    assert rescaled.value() == 1000 * kept
