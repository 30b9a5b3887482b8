"""Draw the gallery into the directory given, by default this one, or only the pictures named."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image

import tnet
from tnet import curves, patterns

rng = np.random.default_rng(0)


def build_network(outputs=None, **nodes):
    """Random arrays for nodes given as `A="i j"`. Every label has size 3."""
    arrays = {k: (rng.normal(size=[3] * len(v.split())), v) for k, v in nodes.items()}
    return tnet.Network(arrays, outputs)


def build_train(n, rank=4):
    return tnet.random(patterns.chain(n), 4, rank, rng)


def draw_custom():
    net = build_network(A="i a b h", B="a b c t t", C="c d h j", D="d e k", E="e h l")
    return tnet.draw(net).figure


def draw_tt_svd():
    steps = [tnet.Network({"T": (tnet.contract(build_train(4, [2, 3, 2])), "i0 i1 i2 i3")})]
    for k, name in enumerate(["T", "A", "B"]):
        left = [f"r{k - 1}"] * (k > 0) + [f"i{k}"]
        names = [f"G{k}", ["A", "B", "G3"][k]]
        net = tnet.split(steps[-1], name, left, names=names, label=f"r{k}").network
        steps.append(net.with_positions({names[0]: (k, 0), names[1]: (k / 2 + 2, 0)}))
    steps[0] = steps[0].with_positions({"T": (1.5, 0)})
    return tnet.draw_steps(steps, ["the tensor", "first SVD", "second SVD", "third SVD"], 2)


def draw_rounding():
    a = build_train(5)
    return tnet.draw_steps([a + a, tnet.truncate(a + a).network], ["a + a", "truncate(a + a)"])


def draw_qr_propagation():
    steps = [build_train(4)]
    for k in range(3):
        steps.append(tnet.qr(steps[-1], f"r{k}", toward=f"G{k + 1}"))
    return tnet.draw_steps(steps, ["a train", "QR across r0", "QR across r1", "QR across r2"], 2)


def draw_svd_of_a_cut():
    net = build_train(4)
    u, s, vh = tnet.svd(net, "r1")
    middle = tnet.Network({"S": (np.diag(s), "u v", (2, 0))})
    vh = vh.rename(labels={"r1": "v"}).with_positions({"G2": (3, 0), "G3": (4, 0)})
    net = net.with_positions({"G2": (3, 0), "G3": (4, 0)})
    factorization = tnet.join(u.rename(labels={"r1": "u"}), middle, vh)
    return tnet.draw_steps([net, factorization], ["cut at r1", "U · S · Vᴴ"], highlight="r1 u v")


def draw_merge_update_split():
    net = tnet.orthogonalize(build_train(4), "G1")
    merged = tnet.merge(net, "G1", "G2", name="B")
    pair = merged.nodes["B"].array
    updated = merged.with_node("B", pair + 0.1 * rng.normal(size=pair.shape))
    result = tnet.split(updated, "B", max_rank=6).network
    return tnet.draw_steps([net, merged, updated, result], ["start", "merge", "update", "split"], 2)


def draw_classifier():
    nodes = {}
    for k in range(5):
        labels = [f"r{k - 1}"] * (k > 0) + [f"i{k}"] + [f"r{k}"] * (k < 4) + ["y"] * (k == 2)
        shape = [{"r": 8, "i": 2, "y": 10}[label[0]] for label in labels]
        nodes[f"G{k}"] = (rng.normal(size=shape), labels)
        nodes[f"x{k}"] = (rng.normal(size=2), [f"i{k}"])
    features = {f"x{k}": {"color": "white"} for k in range(5)}
    return tnet.draw(tnet.Network(nodes), node_style=features, highlight="y").figure


def draw_connection_patterns():
    image = -load_digits().images[0]
    shapes = {
        "Hilbert curve": patterns.along(curves.hilbert((8, 8))),
        "convolution": patterns.convolution((8, 8)),
        "ring along a Moore curve": patterns.along(curves.moore((8, 8)), closed=True),
    }
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.7))
    figure.subplots_adjust(0, 0, 1, 0.9, 0.02)
    for ax, (title, pattern) in zip(axes, shapes.items()):
        tnet.draw(pattern, ax, image=image).set_title(title)
    return figure


def draw_formats():
    shapes = {
        "cp(5)": patterns.cp(5),
        "complete(5)": patterns.complete(5),
        "wheel(5)": patterns.wheel(5),
        "mera(8)": patterns.mera(8),
    }
    figure, axes = plt.subplots(1, 4, figsize=(13, 3.8), width_ratios=[1, 1, 1, 1.5])
    figure.subplots_adjust(0, 0, 1, 0.9, 0)
    for ax, (title, pattern) in zip(axes, shapes.items()):
        tnet.draw(pattern, ax).set_title(title)
    return figure


def draw_layouts():
    state = build_train(4)
    shapes = {
        "operator": tnet.tt_matrix(
            [rng.normal(size=(a, 2, 2, b)) for a, b in [(1, 3), (3, 3), (3, 1)]]
        ),
        "⟨a|b⟩": tnet.join(state, state.rename(nodes={f"G{k}": f"H{k}" for k in range(4)})),
        "ring": tnet.random(patterns.ring(6), 2, 3, rng),
        "tree": tnet.orthogonalize(tnet.random(patterns.binary_tree(4), 4, 3, rng), "B2"),
        "grid": tnet.random(patterns.grid((3, 3)), 2, 3, rng),
        "star": tnet.random(patterns.star(3), 9, 3, rng),
    }
    figure, axes = plt.subplots(2, 3, figsize=(12, 7))
    figure.subplots_adjust(0, 0, 1, 0.95, 0, 0.1)
    for ax, (title, net) in zip(axes.flat, shapes.items()):
        tnet.draw(net, ax, labels=False).set_title(title)
    return figure


def draw_plots():
    x = 1 / np.linspace(1e-3, 1, 4**8).reshape([4] * 8)
    net = tnet.tt_svd(x, rtol=1e-12).network
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.2), layout="constrained")
    tnet.plot_bonds(net, axes[0])
    tnet.plot_spectra(net, ax=axes[1])
    tnet.plot_plan(tnet.plan(tnet.random(patterns.grid((5, 5)), 1, 4, rng)), axes[2])
    return figure


def draw_topology():
    photo = load_sample_image("flower.jpg")[85:341:2, 190:446:2]
    x = photo.reshape(8, 4, 4, 8, 4, 4, 3)
    train = tnet.tt_svd(x, rtol=0.15).network
    net = tnet.search_topology(x, rtol=0.15, max_time=30).network
    figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), width_ratios=[1, 1, 1.6])
    figure.subplots_adjust(0.01, 0, 1, 0.92, 0.04)
    restored = tnet.contract(net).reshape(photo.shape).clip(0, 255).astype(np.uint8)
    images = {
        f"a photograph: {photo.size:,} numbers": photo,
        "the network's value, rtol=0.15": restored,
    }
    for ax, (title, image) in zip(axes, images.items()):
        ax.imshow(image)
        ax.set_title(title)
        ax.set_axis_off()
    title = f"{net.n_parameters:,} parameters; tt_svd needs {train.n_parameters:,}"
    tnet.draw(net, axes[2], labels=False).set_title(title)
    return figure


PICTURES = [
    draw_custom,
    draw_tt_svd,
    draw_rounding,
    draw_qr_propagation,
    draw_svd_of_a_cut,
    draw_merge_update_split,
    draw_classifier,
    draw_connection_patterns,
    draw_formats,
    draw_layouts,
    draw_plots,
]

SLOW_PICTURES = [draw_topology]
"""These take half a minute and depend on the machine, so the tests do not draw them."""

if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    selected_names = sys.argv[2:]
    for draw_picture in PICTURES + SLOW_PICTURES:
        name = draw_picture.__name__.removeprefix("draw_")
        if selected_names and name not in selected_names:
            continue
        path = output_directory / f"{name}.png"
        draw_picture().savefig(path, dpi=100)
        if draw_picture is not draw_topology:  # A palette would distort its photographs.
            Image.open(path).convert("RGB").quantize(128, 2).save(path, optimize=True)
    if not selected_names or "sweep" in selected_names:
        tnet.animate_sweep(build_train(5), output_directory / "sweep.gif", max_rank=3)
    if not selected_names or "plan" in selected_names:
        grid = tnet.random(patterns.grid((3, 4)), 2, 3, rng)
        tnet.animate_plan(grid, output_directory / "plan.gif")
