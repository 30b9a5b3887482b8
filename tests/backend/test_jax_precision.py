"""JAX with its 64-bit dtypes disabled, where every array narrows to single precision."""

import numpy as np
import pytest
from oracle import compute_relative_error

import tnet


@pytest.fixture
def jnp():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(False):
        yield jax.numpy


def test_integers_count_as_single_precision_in_jax_without_doubles(jnp):
    array = jnp.arange(4**6).reshape([4] * 6)
    with pytest.raises(tnet.errors.AccuracyError, match="precision of float32"):
        tnet.tt_svd(array, rtol=1e-10)
    net, error = tnet.tt_svd(array, rtol=1e-4)
    assert net.dtype == np.float32
    assert error < 1e-4
    assert compute_relative_error(net, np.asarray(array)) < 1e-4


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_a_numpy_operand_keeps_its_scale_in_jax_without_doubles(jnp, scale):
    jax_vector = jnp.ones(3)
    numpy_vector = np.full(3, scale)
    a = tnet.from_einsum("a", jax_vector)
    b = tnet.from_einsum("a", numpy_vector)
    for value in (
        tnet.contract_scaled(tnet.from_einsum("a,a", jax_vector, numpy_vector)),
        tnet.inner(a, b, True),
    ):
        assert float(value.log10()) == pytest.approx(np.log10(3 * scale))
    for net in (
        a * b,
        b + 0 * a,
        tnet.fit(a, numpy_vector).network,
        tnet.rounded_product(b, a).network,
    ):
        assert float(tnet.log_norm(net)) == pytest.approx(np.log(np.sqrt(3) * scale))
