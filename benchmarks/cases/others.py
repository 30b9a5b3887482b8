"""Curves, learning, pictures, files and conversions."""

import io
import tempfile
from pathlib import Path

import numpy as np
import quimb
from matplotlib import pyplot
from peers import build_train

import tnet
from cases import Workload, register_case

IMAGE = "{} × {} pixels"
TABLE = "{} samples of {} features"
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()


@register_case("curves.hilbert", (8, 8), (211, 300), IMAGE, "d")
def prepare_hilbert(rows, columns, dtype):
    return Workload(lambda: tnet.curves.hilbert((rows, columns)), {})


@register_case("tensorize, restore", (8, 8), (211, 300), IMAGE)
def prepare_tensorize(rows, columns, dtype):
    curve = tnet.curves.hilbert((rows, columns))
    image = np.ones((rows, columns), dtype)
    return Workload(lambda: curve.restore(curve.tensorize(image)), {}, image)


@register_case("patterns.convolution", (4, 4), (30, 44), IMAGE, "d")
def prepare_convolution(rows, columns, dtype):
    return Workload(lambda: tnet.patterns.convolution((rows, columns), 3, 2), {})


@register_case("compare", (8, 8), (50, 70), IMAGE)
def prepare_compare(rows, columns, dtype):
    image = np.sin(np.outer(np.linspace(0, 3, rows), np.linspace(0, 4, columns))).astype(dtype)
    candidates = {"hilbert": tnet.curves.hilbert, "snake": tnet.curves.snake}
    return Workload(lambda: tnet.compare(image, candidates, max_rank=8), {})


def build_table(n, columns, dtype):
    x = np.random.default_rng(0).uniform(-1, 1, (n, columns)).astype(dtype)
    return x, np.sin(2 * x[:, 0] + x[:, 1]) + x[:, 2] * x[:, -1]


@register_case("classifier, samples", (60, 4), (5000, 23), TABLE, "df")
def prepare_classifier(n, columns, dtype):
    x, y = build_table(n, columns, dtype)
    model = tnet.learn.TensorNetworkClassifier(max_rank=8, degree=2)
    return Workload(lambda: model.fit(x, y > 0), {})


@register_case("regressor, features", (4, 60), (23, 5000), "{} features of {} samples", "df")
def prepare_regressor(columns, n, dtype):
    x, y = build_table(n, columns, dtype)
    model = tnet.learn.TensorNetworkRegressor(max_rank=8, degree=2)
    return Workload(lambda: model.fit(x, y), {})


@register_case("learn.predict", (5, 4), (5000, 23), TABLE, "df")
def prepare_predict(n, columns, dtype):
    net = build_train(columns, 2, 13, 0, dtype)
    x = np.ones((n, columns, 2), dtype)
    return Workload(lambda: tnet.learn.predict(net, x), {})


@register_case("draw", (2, 2), (7, 6), "{} × {} grid", "d")
def prepare_draw(rows, columns, dtype):
    peer_input = tnet.to_quimb(net := tnet.random(tnet.patterns.grid((rows, columns)), 2, 2, 0))

    def save_figure(figure):
        figure.savefig(io.BytesIO())
        pyplot.close("all")

    peers = {"quimb": lambda: save_figure(peer_input.draw(return_fig=True))}
    return Workload(lambda: save_figure(tnet.draw(net).figure), peers)


@register_case("to_tikz", (2, 2), (7, 6), "{} × {} grid", "d")
def prepare_to_tikz(rows, columns, dtype):
    net = tnet.random(tnet.patterns.grid((rows, columns)), 2, 2, 0)
    return Workload(lambda: tnet.to_tikz(net), {})


@register_case("draw_steps, animate", (2,), (5,), "{} frames", "d")
def prepare_animate(n, dtype):
    steps = [tnet.orthogonalize(build_train(5, 2, 2), f"G{k % 5}") for k in range(n)]
    return Workload(lambda: tnet.animate(steps, Path(TEMPORARY_DIRECTORY.name, "steps.gif")), {})


@register_case("plot_spectra", dtypes="d")
def prepare_plot(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)
    return Workload(lambda: pyplot.close(tnet.plot_spectra(net).figure), {})


@register_case("save, load")
def prepare_file_round_trip(n, size, rank, dtype):
    peer_input = tnet.to_quimb(net := build_train(n, size, rank, 0, dtype))
    path = Path(TEMPORARY_DIRECTORY.name, "a")
    peers = {"quimb": lambda: (quimb.save_to_disk(peer_input, path), quimb.load_from_disk(path))[1]}
    return Workload(lambda: (tnet.save(path, net), tnet.load(path))[1], peers, net)


@register_case("to_ and from_ conversions")
def prepare_conversions(n, size, rank, dtype):
    net = build_train(n, size, rank, 0, dtype)

    def run_round_trip():
        other = tnet.from_quimb(tnet.to_quimb(tnet.from_networkx(tnet.to_networkx(net))))
        equation, arrays = tnet.to_einsum(tnet.from_tensorly(tnet.to_tensorly(other)))
        return tnet.from_einsum(equation, *arrays)

    return Workload(run_round_trip, {}, net)
