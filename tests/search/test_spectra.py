import numpy as np
import pytest
from oracle import draw_gaussian

import tnet
from tnet.search.spectra import UnfoldingSpectra, list_modes


@pytest.mark.parametrize("dtype", [float, complex, np.float32, np.complex64])
@pytest.mark.parametrize("resolution", [1.0, 0.0])
def test_weights_are_the_squared_singular_values_of_each_unfolding(dtype, resolution):
    x = draw_gaussian(np.random.default_rng(0), (3, 1, 4, 5), dtype)
    spectra = UnfoldingSpectra(x)
    for subset in range(16):
        modes = list_modes(subset)
        row_count = int(np.prod([x.shape[mode] for mode in modes]))
        matrix = np.moveaxis(x, modes, range(len(modes))).reshape(row_count, -1)
        squares = np.linalg.svd(matrix.astype(complex), compute_uv=False) ** 2
        weights = spectra.get_weights(subset, resolution)
        np.testing.assert_allclose(weights, squares / squares.sum(), rtol=1e-5)
        assert weights is spectra.get_weights(15 ^ subset, resolution)


def test_ranks_are_resolved_below_the_gram_floor():
    large = tnet.contract(tnet.random(tnet.patterns.chain(4), 9, rank=2, rng=0))
    small = tnet.contract(tnet.random(tnet.patterns.chain(4), 9, rank=3, rng=1))
    spectra = UnfoldingSpectra(large + 1e-11 * small)
    assert [spectra.get_rank(0b11, weight) for weight in (1.0, 1e-8, 1e-26, 0.0)] == [1, 2, 5, 5]


def test_rounding_error_and_a_zero_array_add_no_rank():
    x = tnet.contract(tnet.random(tnet.patterns.chain(4), 6, rank=2, rng=0, dtype=np.float32))
    assert UnfoldingSpectra(x).get_rank(0b11, 0.0) == 2
    assert UnfoldingSpectra(np.zeros((3, 4))).get_rank(1, 0.0) == 1
