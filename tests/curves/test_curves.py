import itertools

import numpy as np
import pytest
from skimage.data import camera

import tnet
from tnet import curves

RECTANGLES = [*itertools.product(range(1, 19), repeat=2), (600, 512), (97, 31), (2, 301), (7,)]
BOXES = [*itertools.product(range(1, 9), repeat=3), (16, 16, 16), (31, 10, 17), (3, 40, 5)]


def compute_step_lengths(curve):
    return abs(np.diff(curve.points, axis=0)).sum(axis=1)


@pytest.mark.parametrize(
    ("build_curve", "shapes", "is_continuous"),
    [
        (curves.hilbert, RECTANGLES + BOXES, True),
        (curves.morton, RECTANGLES + BOXES, False),
        (curves.peano, RECTANGLES, True),
        (curves.snake, RECTANGLES + BOXES, True),
        (curves.raster, RECTANGLES + BOXES, False),
        (curves.spiral, RECTANGLES, True),
    ],
)
def test_every_cell_is_visited_once(build_curve, shapes, is_continuous):
    for shape in shapes:
        curve = build_curve(shape)
        assert curve.shape == shape
        assert len(np.unique(curve.points, axis=0)) == np.prod(shape)
        if is_continuous:
            assert (compute_step_lengths(curve) == 1).all(), shape


def test_the_moore_curve_is_closed_with_a_diagonal_step_only_on_odd_sides():
    for shape in itertools.product(range(2, 19), repeat=2):
        points = curves.moore(shape).points
        steps = abs(points - np.roll(points, 1, axis=0))
        assert steps.max() == 1
        assert (steps.sum(axis=1) == 2).sum() == np.prod(shape) % 2


@pytest.mark.parametrize(
    ("build_curve", "base", "ndim"),
    [
        (curves.hilbert, 2, 2),
        (curves.hilbert, 2, 3),
        (curves.morton, 2, 3),
        (curves.moore, 2, 2),
        (curves.peano, 3, 2),
    ],
)
def test_each_aligned_segment_fills_a_cube(build_curve, base, ndim):
    points = build_curve((base**4,) * ndim).points
    for side in (base, base**2, base**3):
        cube_indices = points.reshape(-1, side**ndim, ndim) // side
        assert (cube_indices == cube_indices[:, :1]).all()


@pytest.mark.parametrize("shape", [(600, 512), (13, 7), (1, 1), (4, 4), (5, 3, 2)])
@pytest.mark.parametrize("color_shape", [(), (1,), (3,), (4,)])
@pytest.mark.parametrize("mode_size", [2, 4, 5])
def test_tensorize_preserves_the_norm_and_restore_inverts_it(shape, color_shape, mode_size):
    image = np.random.default_rng(0).random(shape + color_shape)
    curve = curves.hilbert(shape)
    tensor = curve.tensorize(image, mode_size)
    pixels = tensor.reshape(-1, *color_shape)[: len(curve)]
    assert np.array_equal(curve.restore(tensor), image)
    assert np.linalg.norm(tensor) == pytest.approx(np.linalg.norm(image))
    assert np.array_equal(pixels, image[tuple(curve.points.T)])


def test_mode_size_accepts_a_size_for_each_mode():
    curve = curves.snake((5, 6))
    image = np.arange(30).reshape(5, 6)
    assert curve.tensorize(image, [2, 3, 5]).shape == (2, 3, 5)
    assert np.array_equal(curve.restore(curve.tensorize(image, [4, 8])), image)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: curves.Curve([(0, 0), (0, 0), (1, 0), (1, 1)]), r"\(0, 0\) is visited more"),
        (lambda: curves.Curve([(1, 1), (1, 2), (2, 2), (2, 1)]), "indices from 0"),
        (lambda: curves.Curve([(0.5, 0)]), "whole numbers"),
        (lambda: curves.spiral((4, 4, 3)), "colour axis"),
        (lambda: curves.hilbert((10**6, 10**6)), "needs"),
        (lambda: curves.hilbert((4, 4)).tensorize(np.ones((3, 4, 4))), "covers"),
        (lambda: curves.hilbert((4, 4)).tensorize(np.ones((4, 4)), [2, 2]), "just hold"),
        (lambda: curves.hilbert((4, 4)).restore(np.ones((2, 2))), "does not come from"),
    ],
)
def test_invalid_input_raises_a_specific_error(call, message):
    with pytest.raises(tnet.TnetError, match=message):
        call()


def test_an_image_along_a_hilbert_curve_compresses_tenfold():
    image = camera()
    curve = curves.hilbert((512, 512))
    train, error = tnet.tt_svd(curve.tensorize(image), rtol=0.1)
    restored = curve.restore(tnet.contract(train))
    assert train.shape == (4,) * 9
    assert np.linalg.norm(restored - image) / np.linalg.norm(image) == pytest.approx(error)
    assert error <= 0.1
    assert train.n_parameters <= 26_000
