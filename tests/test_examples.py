"""Each example runs, and its results meet bounds that follow from what it computes."""

import gzip
import itertools
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
from matplotlib import pyplot
from oracle import (
    compute_relative_error,
    compute_textbook_tt_error,
    contract_with_einsum,
    draw_gaussian,
)
from PIL import Image
from sklearn.datasets import load_digits

import tnet

EXAMPLES = Path(__file__).parents[1] / "examples"
NUMBER = r"-?\d[\d.]*(?:e[+-]?\d+)?|inf|nan"

MIN_DIGITS_ACCURACY = 90
"""In percent. The nearest class mean, a linear rule, reaches 89.9 on scikit-learn's digits."""


@pytest.fixture
def run_example(request, tmp_path, monkeypatch, capsys):
    """Run the example that the test is named after, and return its variables and its output."""
    path = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"
    monkeypatch.chdir(tmp_path)

    def run_script(*arguments):
        monkeypatch.setattr(sys, "argv", [str(path), *arguments])
        return runpy.run_path(str(path), run_name="__main__"), capsys.readouterr().out

    yield run_script
    pyplot.close("all")


def find_numbers(template, output):
    """The numbers at each `{}` of the regular expression `template`, one row for each match."""
    matches = re.findall(template.replace("{}", f"({NUMBER})"), output)
    assert matches, f"{template!r} is not in:\n{output}"
    return np.array(matches, float).reshape(len(matches), -1)


def assert_pictures_are_not_blank(*names):
    for name in names:
        with Image.open(f"pictures/{name}.png") as image:
            assert np.ptp(image.convert("L")) > 127


def test_every_example_has_a_test():
    assert [
        path.stem for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_cross_and_sampling(run_example):
    _, output = run_example()
    marginal, shares = (np.array(row.split(), float) for row in re.findall(r"\[(.*?)\]", output))
    # The amplitude depends on the sum of squares, a multiple of 1/4 whose counts are a convolution.
    quarters = np.arange(-4, 5) ** 2
    counts = np.polynomial.polynomial.polypow(np.bincount(quarters), 29, maxpower=29)
    sums = (quarters[:, None] + np.arange(len(counts))) / 4
    expected = (1 + sums / 30) ** -16 @ counts
    expected /= expected.sum()
    np.testing.assert_allclose(marginal, expected, atol=1e-3)  # It is printed to three decimals.
    np.testing.assert_allclose(shares, expected, atol=1e-3 + 5 * np.sqrt(expected.max() / 20_000))


def test_curves(run_example):
    variables, _ = run_example()
    for constructor in variables["constructors"]:
        trial = variables["table"][constructor.__name__]
        restored = trial.curve.restore(contract_with_einsum(trial.network))
        assert trial.error == pytest.approx(compute_relative_error(restored, variables["photo"]))
        tensor = trial.curve.tensorize(variables["photo"]).reshape(trial.network.shape)
        assert trial.error <= 1.05 * compute_textbook_tt_error(tensor, 24)
    assert_pictures_are_not_blank("curves")


def test_digits(run_example):
    accuracies = find_numbers("{}%", run_example()[1])
    assert len(accuracies) >= 5 and accuracies.min() > MIN_DIGITS_ACCURACY
    assert_pictures_are_not_blank("digits")


def test_dmrg(run_example):
    variables, output = run_example()
    # The ground-state energy of the open Heisenberg chain of 20 spins, by exact diagonalisation.
    assert find_numbers("Energy {}", output) == pytest.approx(-8.682473334399, abs=1e-8)
    assert variables["result"].converged
    assert len((EXAMPLES / "dmrg.py").read_text().splitlines()) < 40

    pattern = tnet.patterns.binary_tree(6)
    rng = np.random.default_rng(0)
    matrices = [x + x.conj().T for x in draw_gaussian(rng, (12, 2, 2), complex)]
    terms = [(1, {k: matrices[k], (k + 1) % 6: matrices[k + 6]}) for k in range(6)]
    operator = tnet.local_operator(terms, pattern)
    result = variables["run_dmrg"](operator, tnet.random(pattern, 2, 1, rng), 8)
    expected = np.linalg.eigvalsh(contract_with_einsum(operator).reshape(64, 64))[0]
    assert result.state[-1] == pytest.approx(expected, abs=1e-9)


def test_dmrg_step(run_example):
    variables, output = run_example()
    start, one_step, swept, truncated = find_numbers("overlap {}", output)[:, 0]
    target = contract_with_einsum(variables["target"])
    result = contract_with_einsum(variables["swept"])
    assert swept == pytest.approx(abs(np.vdot(result, target)) / np.linalg.norm(result), abs=1e-6)
    # An orthogonal projection with error e has overlap sqrt(1 - e²), and sweeps improve on it.
    assert truncated == pytest.approx(
        np.sqrt(1 - compute_textbook_tt_error(target, 4) ** 2), abs=1e-3
    )
    assert start < one_step < truncated <= swept <= 1


def test_function_on_a_grid(run_example):
    _, output = run_example()

    def evaluate_function(x):
        return np.exp(-3 * x) * np.sin(50 * x) ** 2

    assert find_numbers("rounds to {}", output) == 3  # It is a sum of three exponentials.
    expected = evaluate_function((987_654_321_012 + 0.5) / 2**40)
    assert find_numbers(r"\d\) = {},", output) == pytest.approx(expected, abs=1e-11)
    expected = scipy.integrate.quad(evaluate_function, 0, 1, limit=200)[0]
    assert find_numbers("integral = {}", output) == pytest.approx(expected, abs=1e-11)


def test_graphical_model(run_example):
    coupling = np.array([[2, 1], [1, 2]])
    expected = np.log10(np.trace(np.linalg.matrix_power(coupling, 3)))
    assert find_numbers("log10 Z = {}", run_example()[1]) == pytest.approx(expected)
    Path("empty.uai").touch()
    with pytest.raises(SystemExit, match=r"empty\.uai"):
        run_example("empty.uai")


def test_ground_state(run_example):
    _, output = run_example()
    # The free fermions' energies are the singular values of the bidiagonal coupling matrix.
    u, energies, vh = np.linalg.svd(np.eye(40) + np.eye(40, k=1))
    assert find_numbers("Energy {}", output) == pytest.approx(-energies.sum(), abs=1e-8)
    assert find_numbers("middle: {}", output) == pytest.approx((u @ vh)[20, 20], abs=1e-4)


def test_ising(run_example):
    variables, output = run_example()
    spins = np.array(list(itertools.product([-1, 1], repeat=9))).reshape(-1, 3, 3)
    sums = sum((s[:, 1:] * s[:, :-1]).sum(axis=(1, 2)) for s in (spins, spins.mT))
    expected = np.log(np.exp(np.arcsinh(1) / 2 * sums).sum())
    assert variables["compute_kac_ward"](3) == pytest.approx(expected)
    values, estimates = find_numbers(r"rank +\d+: {},.*estimate {}", output).T
    errors = abs(values - find_numbers("log Z = {}", output)[0])
    assert np.all(errors <= 10 * estimates + 1e-9)  # log Z is printed to nine decimals.
    assert errors[-1] < errors[0] / 100


def test_missing_pixels(run_example):
    variables, output = run_example()
    photo = variables["photo"]
    known = variables["known"]
    filled = variables["filled"]
    reported = find_numbers("error {} on known pixels, {} on others", output)[0]
    fitted = contract_with_einsum(variables["ring"]).reshape(photo.shape)
    measured = (
        compute_relative_error(fitted[known], photo[known]),
        compute_relative_error(filled[~known], photo[~known]),
    )
    np.testing.assert_allclose(reported, measured, atol=1e-3)
    mean_color = np.broadcast_to(photo.mean(axis=(0, 1)), photo.shape)
    constant_error = compute_relative_error(mean_color[~known], photo[~known])
    assert measured[1] < constant_error
    assert_pictures_are_not_blank("missing_pixels")


def test_mnist(run_example):
    images, labels = load_digits(return_X_y=True)
    images = np.pad(images.reshape(-1, 8, 8).repeat(2, 1).repeat(2, 2), [(0, 0), (6, 6), (6, 6)])
    for part, rows in (("train", slice(0, None, 6)), ("t10k", slice(1, None, 6))):
        for name, array, header_size in (("images-idx3", images, 16), ("labels-idx1", labels, 8)):
            content = bytes(header_size) + array[rows].astype(np.uint8).tobytes()
            Path(f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    # Chance is 10%, and the training set is a sixth of the digits.
    assert find_numbers("test images: {}%", run_example(".")[1]) > 80


def test_poisson(run_example):
    _, output = run_example()
    residual, error = find_numbers("Residual {}, and {} from", output)[0]
    condition_number = np.tan(np.pi / (2 * (2**12 + 1))) ** -2
    assert residual < 1e-6 and error <= min(condition_number * residual, 1e-6)
    assert find_numbers("it is {} from the source", output) <= 1.1 * (1e-6 + residual)


def test_pytorch_training(run_example):
    pytest.importorskip("torch")
    errors = find_numbers("relative error {}", run_example()[1])[:, 0]
    # Independent tensors of equal norm are sqrt(2) apart, and the zero tensor has error 1.
    assert errors[0] > 1 and errors[-1] < 0.5 and np.all(np.diff(errors) < 0)


def test_regression(run_example):
    (diabetes, _), (friedman, svm) = find_numbers("R² {}, and {}", run_example()[1])
    assert diabetes > 0.4  # A linear model reaches 0.48.
    # Friedman's function has variance 23.8 and the noise 1, which bounds R² by 0.96.
    assert svm < friedman < 0.97
    assert_pictures_are_not_blank("regression")


def test_topology(run_example):
    variables, output = run_example("0.5")
    assert len(variables["results"]) == 4
    for name, result in variables["results"].items():
        error = compute_relative_error(contract_with_einsum(result.network), variables["x"])
        assert result.error == pytest.approx(error) and error <= variables["RTOL"]
        assert re.search(f"{name} +{result.network.n_parameters:,} +{result.error:.4f}", output)
        assert result.network.n_parameters < variables["x"].size
    assert_pictures_are_not_blank("topology", "topology_history")


def test_tour(run_example):
    variables, output = run_example()
    assert find_numbers("from numpy.einsum: {}", output) < 1e-12
    rtols, reported, measured = find_numbers("rtol={} .* error {}  measured {}", output).T
    assert len(rtols) == 3 and np.all(measured <= rtols)
    np.testing.assert_allclose(reported, measured, atol=2e-6)
    center_norm, dense_norm = find_numbers("whole norm: {} = {}", output)[0]
    assert center_norm == pytest.approx(dense_norm, abs=0.1)
    values = re.search(r"the first \[(.*)\]\n.*dense matrix: \[(.*)\]", output).groups()
    np.testing.assert_allclose(*[np.array(row.split(), float) for row in values], atol=0.11)
    assert find_numbers("{}% accuracy", output) > MIN_DIGITS_ACCURACY
    search = variables["search"]
    error = compute_relative_error(contract_with_einsum(search.network), variables["flower"])
    assert search.error == pytest.approx(error) and error <= 0.15
    assert_pictures_are_not_blank("network", "photograph", "train", "topology")


def test_train_ring_tree(run_example):
    variables, _ = run_example()
    for name in ("train", "ring", "tree"):
        for trial, rtol in zip(variables["table"][name], [0.2, 0.15, 0.1], strict=True):
            error = compute_relative_error(
                trial.curve.restore(contract_with_einsum(trial.network)), variables["image"]
            )
            assert trial.error == pytest.approx(error) and error <= rtol
            assert trial.network.n_parameters < variables["image"].size
    assert_pictures_are_not_blank("patterns")
