"""Pictures under the user's matplotlib settings, judged by their pixels and colours."""

import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from oracle import build_train
from PIL import Image, ImageSequence

import tnet

MIN_CONTRAST = 3
"""The smallest contrast ratio that WCAG 2.1 allows for graphics."""

SETTINGS = {
    "image.origin": "lower",
    "image.aspect": "auto",
    "image.interpolation": "bicubic",
    "font.family": "serif",
    "font.weight": "bold",
    "font.style": "italic",
    "mathtext.fontset": "cm",
    "text.parse_math": False,
    "text.usetex": True,
    "axes.titlelocation": "left",
    "axes.titley": 0.5,
    "axes.titleweight": "bold",
    "figure.autolayout": True,
    "figure.constrained_layout.use": True,
}


def render_figure(figure):
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba())[..., :3] / 255


def read_pixel(ax, x, y):
    pixels = render_figure(ax.figure)
    column, height = ax.transData.transform((x, y))
    return pixels[int(len(pixels) - height), int(column)]


def read_frames(path):
    with Image.open(path) as image:
        return [np.array(frame.convert("RGB")) / 255 for frame in ImageSequence.Iterator(image)]


def compute_contrast(first, second):
    """Return WCAG's contrast ratio of sRGB colours."""
    luminances = []
    for color in (first, second):
        rgb = np.asarray(to_rgb(color) if isinstance(color, str) else color)[..., :3]
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        luminances.append(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return np.maximum(*luminances) / np.minimum(*luminances)


@pytest.mark.parametrize("origin", ["upper", "lower"])
def test_each_image_pixel_lies_under_its_node(origin):
    image = np.zeros((3, 4))
    image[0, 1] = 1
    with plt.rc_context({"image.origin": origin}):
        ax = tnet.draw(tnet.patterns.along(tnet.curves.snake((3, 4))), image=image)
    brightness = [
        [read_pixel(ax, column + 0.4, 0.4 - row).mean() for column in range(4)] for row in range(3)
    ]
    np.testing.assert_array_equal(np.array(brightness) > 0.9, image)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_does_not_change_a_diagram(key):
    # matplotlib's math fonts take their weight and style from rcParams alone.
    is_math = key not in ("font.weight", "font.style")

    def render_diagrams():
        pattern = tnet.patterns.along(tnet.curves.snake((2, 2)))
        node_style = {"G0": {"text": r"\bm{x}"}}
        figures = [
            tnet.draw(pattern, image=[[0, 1], [2, 3]]).figure,
            tnet.draw(build_train(2, 2, 2), math=is_math, node_style=node_style).figure,
            tnet.draw_steps([build_train(2, 2, 2)], titles=["$5 or $6"]),
        ]
        return [render_figure(figure) for figure in figures]

    expected = render_diagrams()
    with plt.rc_context({key: SETTINGS[key]}):
        assert all(map(np.array_equal, render_diagrams(), expected, strict=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"savefig.bbox": "tight"},
        {"savefig.transparent": True},
        {"savefig.facecolor": "black"},
        {"figure.facecolor": "none"},
        {"figure.frameon": False},
        {"figure.dpi": 30},
    ],
    ids=str,
)
def test_a_setting_does_not_change_an_animation_or_the_notebook_picture(settings, tmp_path):
    net = build_train(3, 2, 2)

    def render_pictures():
        tnet.animate([net, tnet.merge(net, "G0", "G1")], tmp_path / "a.gif", titles=["a", "b"])
        with plt.rc_context({"svg.hashsalt": "fixed"}):
            return (tmp_path / "a.gif").read_bytes(), net._repr_svg_()

    expected = render_pictures()
    with plt.rc_context(settings):
        assert render_pictures() == expected


def assert_diagram_is_legible(ax):
    background = render_figure(ax.figure)[0, 0]
    assert compute_contrast(read_pixel(ax, 0.5, 0), background) > MIN_CONTRAST
    assert compute_contrast(read_pixel(ax, 0, -0.4), background) > MIN_CONTRAST
    for text in [*ax.texts, ax.title]:
        if content := text.get_text():
            is_node_name = content.startswith("G")
            fill_color = ax.collections[1].get_facecolor()[0] if is_node_name else background
            assert compute_contrast(text.get_color(), fill_color) > MIN_CONTRAST


@pytest.mark.parametrize("style", ["default", "dark_background", "Solarize_Light2", "grayscale"])
def test_diagrams_are_legible_in_a_style(style):
    net = build_train(2, 16, 16)
    with plt.style.context(style):
        assert_diagram_is_legible(tnet.draw(net))
        assert_diagram_is_legible(tnet.draw_steps([net], titles=["title"]).axes[0])


def test_the_theme_contrasts_with_the_figure_of_the_given_axes():
    net = build_train(2, 16, 16)
    assert_diagram_is_legible(tnet.draw(net, plt.figure(facecolor="navy").add_subplot()))
    subfigure = plt.figure(facecolor="black").subfigures()
    assert_diagram_is_legible(tnet.draw(net, subfigure.add_subplot()))
    # The figure is light, and a diagram hides the face of its axes.
    ax = plt.figure().add_subplot(facecolor="black")
    with plt.style.context("dark_background"):
        assert_diagram_is_legible(tnet.draw(net, ax))


@pytest.mark.parametrize(
    "write_animation",
    [lambda net, path: tnet.animate([net], path), tnet.animate_sweep, tnet.animate_plan],
)
def test_animations_keep_their_contrast_on_a_dark_background(write_animation, tmp_path):
    pixel_counts = []
    for style, background in (("default", "white"), ("dark_background", "black")):
        with plt.style.context(style):
            write_animation(build_train(3, 16, 16), tmp_path / "a.gif")
        frame = read_frames(tmp_path / "a.gif")[0]
        assert compute_contrast(frame[0, 0], background) < 1.1
        is_grey = np.ptp(frame, axis=-1) < 0.05
        pixel_counts.append(np.sum(is_grey & (compute_contrast(frame, background) > MIN_CONTRAST)))
    assert pixel_counts[1] > 0.9 * pixel_counts[0] > 0


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_the_notebook_picture_has_strokes_that_contrast_with_its_background(style):
    with plt.style.context(style):
        root = ET.fromstring(build_train(3, 2, 2)._repr_svg_())
    background_style = root.find(".//*[@id='patch_1']/*").get("style", "")
    fill = re.search(r"fill: (#\w+)", background_style)
    background = fill[1] if fill else "black"  # Black is SVG's default fill.
    strokes = re.findall(r"stroke: (#\w+)", ET.tostring(root, "unicode"))
    assert strokes and all(compute_contrast(color, background) > MIN_CONTRAST for color in strokes)


@pytest.mark.parametrize("node_count", [8, 12])
def test_every_curve_of_a_plot_is_visible_on_a_dark_background(node_count):
    with plt.style.context("dark_background"):
        ax = tnet.plot_spectra(build_train(node_count, 2, 2))
    contrasts = [compute_contrast(line.get_color(), "black") for line in ax.lines]
    assert len(contrasts) == node_count - 1 and min(contrasts) > MIN_CONTRAST
    assert compute_contrast(ax.get_ygridlines()[0].get_color(), "black") < min(contrasts)


def test_control_characters_in_titles_and_labels_give_valid_svg(tmp_path):
    net = build_train(3, 2, 2).rename(labels={"r0": "a\x01b"})
    with plt.rc_context({"svg.fonttype": "none"}):
        for figure in (
            tnet.draw_steps([build_train(2, 2, 2)], titles=["a\x01b"]),
            tnet.plot_bonds(net).figure,
            tnet.plot_spectra(net).figure,
        ):
            figure.savefig(tmp_path / "a.svg")
            assert "a b" in {element.text for element in ET.parse(tmp_path / "a.svg").iter()}
