"""Chains, rings, trees, stars, wheels, complete graphs and grids."""

import itertools
import math
from collections.abc import Sequence

lazy import networkx as nx

from tnet.validation import check_integer, check_integers

MIN_RING_RADIUS = 0.6
"""A ring's nodes are 1 apart in a drawing. Below this radius, its bonds would be hidden."""

MIN_STAR_RADIUS = 1.0
"""A star's leaves are at least as far from its core as neighbours in a chain are apart."""

DEPTH_OFFSET = (0.42, 0.27)
"""The shift in a drawing for each index of a third axis. It is oblique, so no nodes coincide."""


def chain(n: int) -> nx.Graph:
    """Return a path with one mode on each node: the pattern of a tensor train.

    Parameters
    ----------
    n : int
        The number of nodes.

    Returns
    -------
    networkx.Graph
        Nodes `G0`, `G1`, …, where `Gk` has mode k.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    Examples
    --------
    >>> list(chain(3).edges)
    [('G0', 'G1'), ('G1', 'G2')]
    """
    graph = _build_row(check_integer(n, "n"))
    graph.add_edges_from(itertools.pairwise(list(graph)))
    return graph


def ring(n: int) -> nx.Graph:
    """Return a cycle with one mode on each node: the pattern of a tensor ring.

    Parameters
    ----------
    n : int
        The number of nodes.

    Returns
    -------
    networkx.Graph
        Nodes `G0`, `G1`, …, where `Gk` has mode k. For one or two nodes it is a multigraph.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    Examples
    --------
    >>> list(ring(3).edges)
    [('G0', 'G1'), ('G0', 'G2'), ('G1', 'G2')]
    """
    graph = nx.MultiGraph() if check_integer(n, "n") < 3 else nx.Graph()
    for mode, pos in enumerate(list_ring_positions(n)):
        graph.add_node(f"G{mode}", modes=[mode], pos=pos)
    graph.add_edges_from((f"G{k}", f"G{(k + 1) % n}") for k in range(n))
    return graph


def binary_tree(n: int) -> nx.Graph:
    """Return a balanced tree with one mode on each leaf: the hierarchical Tucker format.

    Parameters
    ----------
    n : int
        The number of leaves.

    Returns
    -------
    networkx.Graph
        Leaves `G0`, `G1`, …, where `Gk` has mode k, and inner nodes `B0`, `B1`, … with no mode.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    W. Hackbusch and S. Kühn, "A new scheme for the tensor representation", Journal of Fourier
    Analysis and Applications, 2009.

    Examples
    --------
    >>> list(binary_tree(3).edges)
    [('G0', 'B0'), ('G1', 'B0'), ('G2', 'B1'), ('B0', 'B1')]
    """
    graph = _build_row(check_integer(n, "n"))

    def add_subtree(start: int, stop: int) -> str:
        if stop - start == 1:
            return f"G{start}"
        middle = (start + stop + 1) // 2
        children = [add_subtree(start, middle), add_subtree(middle, stop)]
        xs, ys = zip(*(graph.nodes[child]["pos"] for child in children))
        name = f"B{len(graph) - n}"
        graph.add_node(name, modes=[], pos=(sum(xs) / 2, max(ys) + 1))
        graph.add_edges_from((child, name) for child in children)
        return name

    add_subtree(0, n)
    return graph


def star(n: int) -> nx.Graph:
    """Return a core joined to leaves with one mode each: the Tucker format.

    Parameters
    ----------
    n : int
        The number of leaves.

    Returns
    -------
    networkx.Graph
        Leaves `G0`, `G1`, …, where `Gk` has mode k, and the core `C` with no mode.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    L. R. Tucker, "Some mathematical notes on three-mode factor analysis", Psychometrika, 1966.

    Examples
    --------
    >>> list(star(2).edges)
    [('G0', 'C'), ('G1', 'C')]
    """
    graph = _build_circle(check_integer(n, "n"), MIN_STAR_RADIUS)
    graph.add_node("C", modes=[], pos=(0, 0))
    graph.add_edges_from((f"G{k}", "C") for k in range(n))
    return graph


def cp(n: int) -> nx.Graph:
    """Return factor matrices that all share one summed label: the canonical polyadic format.

    At rank R it stores R times the sum of the mode sizes. There is no diagonal core.

    Parameters
    ----------
    n : int
        The number of factors.

    Returns
    -------
    networkx.Graph
        Factors `G0`, `G1`, …, where `Gk` has mode k, joined to the vertex `H`, which has
        `hyperedge=True`. In a network, `H` is the label `r0` and not a node.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    T. G. Kolda and B. W. Bader, "Tensor decompositions and applications", SIAM Review, 2009.

    Examples
    --------
    >>> import tnet
    >>> tnet.random(cp(3), 4, rank=2).edges["r0"]
    Edge(label='r0', size=2, nodes=('G0', 'G1', 'G2'))
    """
    graph = _build_circle(check_integer(n, "n"), MIN_STAR_RADIUS)
    graph.add_node("H", hyperedge=True, pos=(0, 0))
    graph.add_edges_from((f"G{k}", "H") for k in range(n))
    return graph


def complete(n: int) -> nx.Graph:
    """Return nodes with one mode each and a bond between every two: a fully connected network.

    At rank R it stores R ** (n - 1) times the sum of the mode sizes.

    Parameters
    ----------
    n : int
        The number of nodes.

    Returns
    -------
    networkx.Graph
        Nodes `G0`, `G1`, …, where `Gk` has mode k.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    Y.-B. Zheng, T.-Z. Huang, X.-L. Zhao, Q. Zhao and T.-X. Jiang, "Fully-connected tensor network
    decomposition and its application to higher-order tensor completion", AAAI, 2021.

    Examples
    --------
    >>> complete(5).number_of_edges()
    10
    """
    graph = _build_circle(check_integer(n, "n"), MIN_RING_RADIUS)
    graph.add_edges_from(itertools.combinations(list(graph), 2))
    return graph


def wheel(n: int) -> nx.Graph:
    """Return a ring whose nodes are all joined to a core: the tensor wheel.

    With rank R on the ring and L on the spokes, it stores L * R ** 2 times the sum of the mode
    sizes, and L ** n in the core.

    Parameters
    ----------
    n : int
        The number of nodes on the ring.

    Returns
    -------
    networkx.Graph
        Nodes `G0`, `G1`, …, where `Gk` has mode k, and the core `C` with no mode. For one or two
        modes it is a multigraph.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    Z.-C. Wu, T.-Z. Huang, L.-J. Deng, H.-X. Dou and D. Meng, "Tensor wheel decomposition and its
    tensor completion application", NeurIPS, 2022.

    Examples
    --------
    >>> list(wheel(4)["G0"])
    ['G1', 'G3', 'C']
    """
    graph = ring(n)
    spokes = star(n)
    graph.update(spokes.edges, spokes.nodes(data=True))
    return graph


def grid(shape: int | Sequence[int], periodic: bool = False) -> nx.Graph:
    """Return a lattice of any dimension with one mode on each node.

    Parameters
    ----------
    shape : int or sequence of int
        The number of nodes along each axis.
    periodic : bool, default False
        Join the two ends of each axis. An axis of length 2 then has two bonds between its nodes,
        as `ring(2)` has, and the result is a multigraph.

    Returns
    -------
    networkx.Graph
        Nodes that are named by their indices, such as `G0_1`, with modes in row-major order.

    Raises
    ------
    ArgumentError
        If a side is not a positive integer.

    Examples
    --------
    >>> list(grid((2, 2)).edges)
    [('G0_0', 'G0_1'), ('G0_0', 'G1_0'), ('G0_1', 'G1_1'), ('G1_0', 'G1_1')]
    """
    sides = check_integers(shape, "shape")
    graph = nx.MultiGraph() if periodic and 2 in sides else nx.Graph()
    names = {cell: "G" + "_".join(map(str, cell)) for cell in itertools.product(*map(range, sides))}
    for mode, (cell, name) in enumerate(names.items()):
        graph.add_node(name, modes=[mode], pos=compute_cell_position(cell))
    for cell, name in names.items():
        for axis in reversed(range(len(sides))):
            if cell[axis] + 1 < sides[axis] or (periodic and sides[axis] > 1):
                neighbor = (*cell[:axis], (cell[axis] + 1) % sides[axis], *cell[axis + 1 :])
                graph.add_edge(name, names[neighbor])
    return graph


def compute_cell_position(cell: Sequence[float]) -> tuple[float, float]:
    """Return where a cell is drawn: columns run right, rows down, and earlier axes obliquely."""
    *leading_indices, row, column = (0, 0, *cell)
    depth = sum(index * 0.5**k for k, index in enumerate(reversed(leading_indices)))
    return float(column + DEPTH_OFFSET[0] * depth), float(DEPTH_OFFSET[1] * depth - row)


def list_ring_positions(node_count: int) -> list[tuple[float, float]]:
    """Return where the nodes of a ring are drawn."""
    return _list_circle_positions(node_count, MIN_RING_RADIUS)


def _list_circle_positions(count: int, min_radius: float) -> list[tuple[float, float]]:
    """Return points on a circle, clockwise from the top, and at least an arc of 1 apart."""
    radius = max(min_radius, count / (2 * math.pi))
    angles = (2 * math.pi * k / count for k in range(count))
    return [(radius * math.sin(angle), radius * math.cos(angle)) for angle in angles]


def _build_circle(node_count: int, min_radius: float) -> nx.Graph:
    """Return unconnected nodes on a circle, with one mode each."""
    graph = nx.Graph()
    for mode, pos in enumerate(_list_circle_positions(node_count, min_radius)):
        graph.add_node(f"G{mode}", modes=[mode], pos=pos)
    return graph


def _build_row(node_count: int) -> nx.Graph:
    """Return unconnected nodes on a horizontal line, with one mode each."""
    graph = nx.Graph()
    graph.add_nodes_from((f"G{k}", {"modes": [k], "pos": (k, 0)}) for k in range(node_count))
    return graph
