"""The multi-scale entanglement renormalization ansatz."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

lazy import networkx as nx

from tnet.validation import check_integer

ROW_HEIGHT = 0.8
"""The distance between rows in a drawing. Bonds between the lowest rows are then about 1 long."""

SITE_DISTANCE = 0.7
"""The distance between modes in a drawing, which leaves space for two legs under each node."""


class _Site(NamedTuple):
    """An open edge on top of the rows built so far, and its horizontal position."""

    source: int | str
    """A mode that no node holds yet, or the name of a node."""
    x: float


def mera(n: int) -> nx.Graph:
    """Return a binary MERA on a line with open ends.

    Each layer has disentanglers on the sites (1, 2), (3, 4), …, and above them isometries that
    merge the sites (0, 1), (2, 3), …. The last of an odd number of sites passes to the next layer.
    A pattern is only a graph: it does not constrain the arrays to be unitary or isometric.

    If n is a power of 2 there are n - 1 - log2(n) disentanglers with four axes, n - 2 isometries
    with three, and a top node with two.

    Parameters
    ----------
    n : int
        The number of modes.

    Returns
    -------
    networkx.Graph
        Disentanglers `U0`, `U1`, …, isometries `W0`, `W1`, … and the top node `T`, row by row from
        the bottom. The lowest disentanglers have two modes each, and an isometry at an end has one.

    Raises
    ------
    ArgumentError
        If `n` is not a positive integer.

    References
    ----------
    G. Vidal, "Class of quantum many-body states that can be efficiently simulated", Physical Review
    Letters, 2008.

    Examples
    --------
    >>> dict(mera(4).nodes(data="modes"))
    {'U0': [1, 2], 'W0': [0], 'W1': [3], 'T': []}
    """
    graph = nx.Graph()
    sites = [_Site(mode, SITE_DISTANCE * mode) for mode in range(check_integer(n, "n"))]
    disentangler_names = map("U{}".format, itertools.count())
    isometry_names = map("W{}".format, itertools.count())
    y = 0.0
    while len(sites) > 2:
        sites = _add_disentanglers(graph, disentangler_names, sites, y)
        sites = _add_isometries(graph, isometry_names, sites, y + ROW_HEIGHT)
        y += 2 * ROW_HEIGHT
    _add_node(graph, "T", sites, y)
    return graph


def _add_disentanglers(
    graph: nx.Graph, names: Iterator[str], sites: list[_Site], y: float
) -> list[_Site]:
    """Add a row of disentanglers, and return the sites above it, which are as many."""
    upper_sites = list(sites)
    for k in range(1, len(sites) - 1, 2):
        pair = sites[k : k + 2]
        name, _ = _add_node(graph, next(names), pair, y)
        upper_sites[k : k + 2] = [_Site(name, site.x) for site in pair]
    return upper_sites


def _add_isometries(
    graph: nx.Graph, names: Iterator[str], sites: list[_Site], y: float
) -> list[_Site]:
    """Add a row of isometries, and return the sites above it: half as many, rounded up."""
    return [
        _add_node(graph, next(names), list(pair), y) if len(pair) == 2 else pair[0]
        for pair in itertools.batched(sites, 2, strict=False)
    ]


def _add_node(graph: nx.Graph, name: str, sites: list[_Site], y: float) -> _Site:
    """Add a node above `sites`, and return the site on top of it."""
    x = sum(site.x for site in sites) / len(sites)
    modes = [source for source, _ in sites if isinstance(source, int)]
    graph.add_node(name, modes=modes, pos=(x, y))
    graph.add_edges_from((source, name) for source, _ in sites if isinstance(source, str))
    return _Site(name, x)
