"""An array on any pattern."""

import itertools
import math
from collections.abc import Container, Mapping

import numpy as np
lazy import networkx as nx

from tnet.backend.conversion import convert_like, unify_arrays
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, use_full_precision
from tnet.decomposition.loops import decompose_with_loops, read_goal
from tnet.decomposition.rings import tr_svd
from tnet.decomposition.trains import read_tensor
from tnet.decomposition.tree_svd import compute_tree_svd
from tnet.errors import AccuracyError, StructureError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, assemble_network
from tnet.graph.node import Node
from tnet.graph.pattern_structures import build_line_structure, read_pattern
from tnet.graph.structure import NodeSpec, Structure, assemble_structure, compute_node_shapes
from tnet.graph.topology import require_connected
from tnet.graph.trees import build_spanning_tree, has_tree_counts
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.rewrites.steps import restore_local_labels, sum_local_labels
from tnet.validation import Seed, make_generator

MAX_EXACT_ERROR = 1e-14
"""A network of rank 1 with an error below this is exact to rounding, so no fit can improve it."""


@refuse_gradients
@use_full_precision
def decompose(
    x: Array,
    pattern: nx.Graph,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    rng: Seed = None,
    progress: bool | None = None,
    max_parameters: int | None = None,
) -> Approximation:
    """Decompose an array into a network with the graph of a pattern.

    On a tree this is the hierarchical SVD, with the kernels, cost and guarantees of `tt_svd`.

    With loops or hyperedges, a local search grows a small network and trades ranks between its
    bonds, for the fewest parameters within `rtol` or the least error within `max_parameters`. It
    takes a few hundred sweeps of `fit` for each bond, and is cut off after about half a minute for
    each 10⁶ entries. It is never worse than the SVD of a spanning tree with the other bonds of size
    1, nor on a ring than `tr_svd`. With `max_rank` alone, it fits those ranks from several starts.

    Parameters
    ----------
    x : array_like
        The array.
    pattern : networkx.Graph
        A connected graph with one mode for each axis; see `tnet.patterns`.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on the relative error. With neither, only rounding error is dropped.
    rng : seed or numpy.random.Generator, optional
        The source of the random starts; by default a fixed seed.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.
    max_parameters : int, optional
        Return the least error within this many parameters. It takes precedence over `rtol`.

    Returns
    -------
    Approximation
        The network and its true relative error.

    Raises
    ------
    StructureError
        If `pattern` is not connected, or its modes are not as many as the axes of `x`.
    AccuracyError
        If `max_rank` is None and `rtol` is below the precision of the dtype, or was not met on a
        pattern that only hyperedges connect.
    ArgumentError
        If `max_parameters` is below the count at rank 1.
    NonFiniteError
        If `x` holds NaN or infinity.
    GradientError
        If `x` tracks gradients.

    References
    ----------
    L. Grasedyck, "Hierarchical singular value decomposition of tensors", SIAM Journal on Matrix
    Analysis and Applications 31, 2029 (2010).

    Q. Zhao, G. Zhou, S. Xie, L. Zhang and A. Cichocki, "Tensor ring decomposition",
    arXiv:1606.05535 (2016).

    Examples
    --------
    >>> import tnet
    >>> x = np.einsum("a,b,c", [1, 2], [3, 4, 5], [6, 7])
    >>> decompose(x, tnet.patterns.star(3)).network.bonds
    {'r0': 1, 'r1': 1, 'r2': 1}
    """
    x = unify_arrays([read_tensor(x)])[0]
    structure = read_pattern(pattern)
    if len(structure.outputs) != x.ndim:
        raise StructureError(
            f"pattern has {len(structure.outputs)} modes, but x has {x.ndim} axes."
        )
    options = TruncationOptions.read_arguments(
        max_rank, rtol, structure.bonds, x.dtype, max_parameters
    )
    generator = make_generator(0 if rng is None else rng)
    if max_parameters is not None:
        sizes = dict.fromkeys(structure.bonds, 1) | dict(zip(structure.outputs, x.shape))
        shapes = compute_node_shapes(structure, "decompose", sizes).values()
        options.require_feasible(sum(map(math.prod, shapes)))
    baseline = _decompose_on_spanning_tree(x, structure, options)
    if baseline.network.n_parameters > (max_parameters or math.inf):
        # The spanning tree does not count the entries that a shared mode repeats.
        unit_options = options._replace(max_ranks=dict.fromkeys(structure.bonds, 1))
        baseline = _decompose_on_spanning_tree(x, structure, unit_options)
    is_product = set(baseline.network.bonds.values()) == {1} and baseline.error <= max(
        options.rtol, MAX_EXACT_ERROR
    )
    if is_product or not structure.bonds or has_tree_counts(structure):
        return baseline
    if options.rtol and _is_standard_ring(structure):
        ring, error = tr_svd(x, max_rank, rtol, max_parameters=max_parameters)
        key = read_goal(options, x).build_sort_key
        if key(ring.n_parameters, error) < key(baseline.network.n_parameters, baseline.error):
            baseline = Approximation(ring.with_positions(structure.positions), error)
    result = _fit_without_self_loops(x, baseline, options, generator, progress)
    if (
        not options.max_ranks
        and max_parameters is None
        and result.error > read_goal(options, x).rtol
    ):
        raise AccuracyError(
            f"No network on pattern was found within rtol={rtol}; the least error was "
            f"{result.error:.1e}. Raise rtol, or set max_rank or max_parameters."
        )
    return result


def _fit_without_self_loops(
    x: Array,
    baseline: Approximation,
    options: TruncationOptions,
    rng: np.random.Generator,
    progress: bool | None,
) -> Approximation:
    """Improve on `baseline`. A self-loop only repeats its node's entries, so it stays at size 1."""
    builder = NetworkBuilder(baseline.network)
    sum_local_labels(builder)
    start = builder.build_network()
    if has_tree_counts(start.structure):
        return baseline
    max_ranks = {k: rank for k, rank in options.max_ranks.items() if k in start.bonds}
    net, error = decompose_with_loops(
        x,
        Approximation(start, baseline.error),
        options._replace(max_ranks=max_ranks),
        rng,
        progress,
    )
    return Approximation(restore_local_labels(net, baseline.network), error)


def _is_standard_ring(structure: Structure) -> bool:
    """Return whether `structure` has the names and labels of `tr_svd`."""
    ring = build_line_structure(len(structure.nodes), closed=True)
    return [*map(_get_labels, structure.nodes.items())] == [*map(_get_labels, ring.nodes.items())]


def _get_labels(item: tuple[str, NodeSpec]) -> tuple[str, tuple[str, ...]]:
    return item[0], item[1].labels


def _decompose_on_spanning_tree(
    x: Array, structure: Structure, options: TruncationOptions
) -> Approximation:
    """Return the SVD on a spanning tree, as a network on `structure` whose other bonds are 1."""
    reduced, unit_ranks = _reduce_to_tree(structure, require_connected(structure, structure.bonds))
    options = options._replace(max_ranks={**options.max_ranks, **unit_ranks})
    tree = build_spanning_tree(reduced, list(reduced.nodes)[-1])
    net, error = compute_tree_svd(x, reduced, tree, options, "auto")
    mode_sizes = dict(zip(structure.outputs, x.shape))
    nodes = net.nodes.copy()
    for name, spec in structure.nodes.items():
        if spec.labels != reduced.nodes[name].labels:
            nodes[name] = _broadcast_node(nodes[name], spec.labels, mode_sizes)
    return Approximation(assemble_network(nodes, net.outputs, net.exponent), error)


def _reduce_to_tree(
    structure: Structure, tree_bonds: Container[str]
) -> tuple[Structure, dict[str, int]]:
    """Return `structure` with only `tree_bonds`, and each output on the first node that has it.

    A hyperedge becomes bonds that are returned with their rank limit of 1.
    """
    first_nodes = {label: structure.incidence[label][0] for label in structure.outputs}
    labels = {
        name: [
            k
            for k in node.labels
            if (k in tree_bonds and structure.is_bond(k)) or first_nodes.get(k) == name
        ]
        for name, node in structure.nodes.items()
    }
    graph = nx.Graph(
        [
            structure.incidence[k]
            for k in structure.bonds
            if k in tree_bonds and structure.is_bond(k)
        ]
    )
    graph.add_nodes_from(labels)
    unit_ranks = {}
    for index, ends in enumerate(itertools.pairwise(map(min, nx.connected_components(graph)))):
        unit_ranks[f"~{index}"] = 1
        for name in ends:
            labels[name].append(f"~{index}")
    specs = {
        name: NodeSpec(tuple(labels[name]), node.pos) for name, node in structure.nodes.items()
    }
    return assemble_structure(specs, structure.outputs), unit_ranks


def _broadcast_node(node: Node, labels: tuple[str, ...], mode_sizes: Mapping[str, int]) -> Node:
    """Return `node` with `labels`. It is constant along a new mode, and a new bond has size 1."""
    shape = [node.get_size(label) if label in node.labels else 1 for label in labels]
    new_shape = [1 if label in node.labels else mode_sizes.get(label, 1) for label in labels]
    ones = convert_like(np.ones(new_shape), node.array)
    return Node(node.array.reshape(shape) * ones, labels, node.pos)
