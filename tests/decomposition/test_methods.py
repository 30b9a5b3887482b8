"""`method` selects the kernel of the TT-SVD, for dense and sparse input."""

from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse
from oracle import draw_gaussian

import tnet
from tnet.linalg import truncated_svd

KERNELS = {"svd": "truncate_by_svd", "randomized": "run_subspace_iteration"}


@pytest.mark.parametrize("method", KERNELS)
@pytest.mark.parametrize(("size", "is_sparse"), [(1200, True), (100, True), (100, False)])
def test_only_the_kernel_of_the_method_runs(method, size, is_sparse, monkeypatch):
    names = [*KERNELS.values(), "truncate_by_gram"]
    for name in names:
        monkeypatch.setattr(truncated_svd, name, Mock(wraps=getattr(truncated_svd, name)))
    rng = np.random.default_rng(0)
    entries = draw_gaussian(rng, 3000), rng.integers(size, size=(2, 3000))
    x = scipy.sparse.coo_array(entries, (size, size))
    values = np.linalg.svdvals(x.toarray())
    error = tnet.tt_svd(x if is_sparse else x.toarray(), 5, method=method).error
    expected = np.linalg.norm(values[5:]) / np.linalg.norm(values)
    assert error == pytest.approx(expected, rel=1e-12 if method == "svd" else 1e-2)
    assert [name for name in names if getattr(truncated_svd, name).called] == [KERNELS[method]]
