"""The geometry of diagrams: layouts, notation and the placement of text."""

import itertools

import networkx as nx
import numpy as np
import pytest
from oracle import build_hypergraph, build_ring, build_train

import tnet
from tnet.diagram.compose import compose_scene
from tnet.diagram.graph import read_diagram_graph
from tnet.diagram.layout import compute_layout


def build_scene(subject, **style):
    return compose_scene(read_diagram_graph(subject), style)


def compute_positions(subject):
    return compute_layout(read_diagram_graph(subject))


def remove_positions(net):
    return net.with_positions(dict.fromkeys(net.nodes))


def list_legs(scene):
    """Return the two ends of each wire that is an output of a pattern's network."""
    return [wire.points for wire in scene.wires if wire.label.startswith("i")]


def count_crossings(scene):
    """Count the pairs of straight wires whose interiors intersect, by a 2×2 linear system each."""
    count = 0
    for (a, b), (c, d) in itertools.combinations([wire.points for wire in scene.wires], 2):
        matrix = np.array([[(b - a).real, (c - d).real], [(b - a).imag, (c - d).imag]])
        if not {a, b} & {c, d} and np.linalg.matrix_rank(matrix) == 2:
            parameters = np.linalg.solve(matrix, [(c - a).real, (c - a).imag])
            count += bool(np.all((parameters > 0) & (parameters < 1)))
    return count


def assert_nothing_overlaps(scene):
    for first, second in itertools.combinations(scene.texts, 2):
        offset = first.center - second.center
        min_offset = first.half_extent + second.half_extent
        is_disjoint = abs(offset.real) >= min_offset.real or abs(offset.imag) >= min_offset.imag
        assert is_disjoint, (first.content, second.content)
    for first, second in itertools.combinations(scene.glyphs, 2):
        assert abs(first.center - second.center) > first.radius + second.radius
    bounds = scene.compute_bounds()
    for text in scene.texts:
        lower = text.center - text.half_extent
        upper = text.center + text.half_extent
        assert bounds.left < lower.real < upper.real < bounds.right
        assert bounds.bottom < lower.imag < upper.imag < bounds.top
        for glyph in scene.glyphs:
            if glyph.name is None or glyph.name != text.enclosing_node:
                x = np.clip(glyph.center.real, lower.real, upper.real)
                y = np.clip(glyph.center.imag, lower.imag, upper.imag)
                assert abs(glyph.center - complex(x, y)) >= glyph.radius, (text.content, glyph.name)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_have_no_overlaps_and_show_every_name(seed):
    node_count = 8 + 2 * seed
    net = tnet.random(nx.gnm_random_graph(node_count, int(1.3 * node_count), seed), 2, 2, seed)
    scene = build_scene(net)
    assert_nothing_overlaps(scene)
    assert set(net.nodes) <= {text.content for text in scene.texts}


@pytest.mark.parametrize("seed", range(25))
def test_random_hypergraphs_have_a_distinct_wire_for_every_edge(seed):
    net = build_hypergraph(np.random.default_rng(seed))
    scene = build_scene(net)
    assert_nothing_overlaps(scene)
    assert {wire.label for wire in scene.wires} == set(net.edges)
    assert len({wire.points for wire in scene.wires}) == len(scene.wires)


def test_a_train_is_a_row_with_its_legs_down():
    scene = build_scene(remove_positions(build_train(6, 2, 3)))
    assert {glyph.center.imag for glyph in scene.glyphs} == {0}
    angles = [np.angle(end - start) for start, end in list_legs(scene)]
    np.testing.assert_allclose(angles, [-np.pi / 2] * 6)


def test_a_long_train_is_folded_into_rows():
    scene = build_scene(build_train(784, 2, 2))
    assert min(glyph.radius for glyph in scene.glyphs) * scene.scale > 0.04


def test_an_operator_has_its_row_legs_up_and_its_column_legs_down():
    net = tnet.Network({"A": (np.ones((2, 2, 3)), "i0 j0 r"), "B": (np.ones((3, 2, 2)), "r i1 j1")})
    vertical_signs = {
        wire.label: np.sign(round((wire.points[1] - wire.points[0]).imag, 6))
        for wire in build_scene(net).wires
    }
    assert vertical_signs == {"i0": 1, "i1": 1, "r": 0, "j0": -1, "j1": -1}


def test_a_ring_is_a_circle_with_its_legs_outward():
    scene = build_scene(remove_positions(build_ring(7, 2, 3)))
    centroid = np.mean([glyph.center for glyph in scene.glyphs])
    assert np.ptp([abs(glyph.center - centroid) for glyph in scene.glyphs]) < 1e-9
    for start, end in list_legs(scene):
        assert abs(np.angle((end - start) / (start - centroid))) < 1e-6


@pytest.mark.parametrize("row_count, column_count", [(2, 5), (4, 6)])
def test_ladders_and_grids_lie_on_a_lattice(row_count, column_count):
    points = compute_positions(nx.grid_2d_graph(row_count, column_count)).values()
    assert len({point.imag for point in points}) == row_count
    assert len({point.real for point in points}) == column_count


@pytest.mark.parametrize(
    "graph", [nx.dodecahedral_graph(), nx.frucht_graph(), nx.wheel_graph(7), nx.complete_graph(5)]
)
def test_exactly_the_planar_graphs_have_no_crossings(graph):
    nx.set_node_attributes(graph, [], "modes")
    scene = build_scene(graph)
    assert len(scene.wires) == graph.number_of_edges()
    assert (count_crossings(scene) == 0) == nx.is_planar(graph)


def test_rewrites_preserve_the_positions_of_other_nodes():
    net = tnet.random(nx.petersen_graph(), 2, 2, 0)
    merged = tnet.merge(net, "0", "1")
    split = tnet.split(tnet.qr(merged, "r9", merged.edges["r9"].nodes[0]), "7", ["i7"]).network
    before = compute_positions(net)
    for rewritten in (merged, split):
        after = compute_positions(rewritten)
        assert all(after[name] == before[name] for name in after if name in before)
        assert_nothing_overlaps(build_scene(rewritten))


def test_isometries_point_to_the_center():
    glyphs = build_scene(tnet.orthogonalize(build_train(3, 2, 2), "G1")).glyphs
    assert [glyph.angle for glyph in glyphs] == [0, None, pytest.approx(np.pi)]


def test_an_empty_label_does_not_mark_an_isometry():
    net = tnet.Network({"A": (np.ones(2), [""]), "B": (np.ones(2), [""])})
    assert [glyph.angle for glyph in build_scene(net).glyphs] == [None, None]


def test_a_large_network_has_no_text():
    scene = build_scene(tnet.random(tnet.patterns.grid((28, 28)), 2, 2))
    assert len(scene.glyphs) == 784
    assert not scene.texts


@pytest.mark.parametrize("seed", range(10))
def test_symbolic_and_unknown_sizes_keep_the_layout_and_cause_no_overlaps(seed):
    net = build_hypergraph(np.random.default_rng(seed))
    sizes = dict(zip(net.edges, itertools.cycle(["rank", None, 1000])))
    scene = build_scene(net.structure.with_sizes(sizes))
    assert_nothing_overlaps(scene)
    assert scene.glyphs == build_scene(net).glyphs
