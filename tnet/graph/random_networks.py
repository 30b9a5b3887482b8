"""Networks of Gaussian arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy import networkx as nx

from tnet.backend.arrays import MAX_AXES
from tnet.backend.dtypes import DType, get_dtype_name
from tnet.backend.namespaces import Array
from tnet.errors import ArgumentTypeError, StructureError
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import Node
from tnet.graph.pattern_structures import read_pattern
from tnet.graph.structure import Structure, compute_node_shapes
from tnet.graph.topology import LabelledGraph
from tnet.graph.trees import build_spanning_forest
from tnet.linalg.products import apply_mode_product, conjugate_transpose, unfold_array
from tnet.linalg.truncation import read_rank_limits
from tnet.memory.limits import require_memory
from tnet.validation import Seed, check_integers, make_generator


def random(
    pattern: nx.Graph | Structure,
    shape: int | Sequence[int] | None = None,
    rank: int | Sequence[int] | Mapping[str, int] | None = None,
    rng: Seed = None,
    dtype: DType = float,
) -> Network:
    """Draw a network of Gaussian arrays, scaled so that its entries have mean square 1.

    That is exact on a tree, and true on average where there are loops or hyperedges.

    Parameters
    ----------
    pattern : networkx.Graph or Structure
        Any graph; see `tnet.patterns`. A structure keeps its names, labels and integer sizes.
    shape : int or sequence of int, optional
        The size of every output, or of each. A networkx graph needs it.
    rank : int, sequence or mapping, optional
        The size of every bond, or of each, in order or by label. A networkx graph needs it.
    rng : seed or numpy.random.Generator, optional
        The source of randomness. By default each call differs.
    dtype : dtype, default float
        A real or complex floating dtype.

    Returns
    -------
    Network
        A network of NumPy arrays.

    Raises
    ------
    StructureError
        If a label is left without an integer size.
    TooLargeError
        If the arrays would not fit in memory.

    Examples
    --------
    >>> import tnet
    >>> random(tnet.patterns.ring(4), 2, rank=[2, 3, 4, 5], rng=0).bonds
    {'r0': 2, 'r1': 3, 'r2': 4, 'r3': 5}
    >>> random(tnet.Structure({"U": "i r", "V": "r j"}, {"i": 4, "r": 2, "j": 5})).shape
    (4, 5)
    """
    is_structure = isinstance(pattern, Structure)
    structure = pattern if is_structure else read_pattern(pattern)
    sizes = read_rank_limits(rank, structure.bonds, "rank")
    if shape is not None or not is_structure:
        sizes.update(zip(structure.outputs, check_integers(shape, "shape", len(structure.outputs))))
    if not is_structure and (missing := [bond for bond in structure.bonds if bond not in sizes]):
        raise StructureError(f"rank gives no size for bond {missing[0]!r}.")
    reference_array = np.zeros((), _read_dtype(dtype))
    return build_random_network(structure, sizes, make_generator(rng), reference_array)


def build_random_network(
    structure: Structure, sizes: Mapping[str, int], rng: np.random.Generator, reference_array: Array
) -> Network:
    """Draw a network like `reference_array`, with `sizes` in place of those of `structure`."""
    dtype = np.dtype(get_dtype_name(reference_array.dtype))
    shapes = compute_node_shapes(structure, "random()", sizes)
    require_memory(dtype.itemsize * sum(map(math.prod, shapes.values())), "This random network")
    nodes = {}
    for (name, spec), shape in zip(structure.nodes.items(), shapes.values()):
        if len(shape) > MAX_AXES:
            raise StructureError(f"Node {name!r} would have {len(shape)} axes, above {MAX_AXES}.")
        array: Array = rng.standard_normal(shape)
        if dtype.kind == "c":
            array = (array + 1j * rng.standard_normal(shape)) / math.sqrt(2)
        nodes[name] = Node(np.asarray(array, dtype), spec.labels, spec.pos)
    _normalize_entries(structure, nodes)
    net = assemble_network(nodes, structure.outputs)
    return net if isinstance(reference_array, np.ndarray) else net.promoted(reference_array)


def _normalize_entries(graph: LabelledGraph, nodes: dict[str, Node]) -> None:
    """Rescale each node so that its subtree of a spanning forest has entries of order one.

    A fixed factor for each node would do on average, but a long product drifts from its average.
    """
    other_labels = {label for label in graph.incidence if not graph.is_bond(label)}
    for tree in build_spanning_forest(graph, next(iter(nodes)), other_labels):
        grams: dict[str | None, Array] = {}
        for name, bond in tree.list_postorder():
            node = nodes[name]
            weighted = node.array
            squared_norm = 1.0
            for axis, (label, size) in enumerate(zip(node.labels, node.array.shape)):
                if label in grams:
                    weighted = apply_mode_product(weighted, axis, grams.pop(label))
                else:
                    # A sum over `size` terms is compensated in equal shares by its axes.
                    is_output = label in graph.outputs
                    squared_norm *= size ** (
                        1 if is_output else 1 - 1 / len(graph.incidence[label])
                    )
            left, right = (
                x.reshape(-1, 1) if bond is None else unfold_array(x, node.labels.index(bond))
                for x in (node.array, weighted)
            )
            gram = conjugate_transpose(left) @ right
            trace = float(gram.trace().real)
            grams[bond] = gram * (math.sqrt(len(gram)) / trace)
            nodes[name] = Node(node.array * math.sqrt(squared_norm / trace), node.labels, node.pos)


def _read_dtype(dtype: Any) -> np.dtype[Any]:
    for candidate in map(np.dtype, ("float64", "float32", "complex128", "complex64")):
        if candidate == dtype:
            return candidate
    raise ArgumentTypeError(
        f"dtype must be float32, float64 or their complex forms, not {dtype!r}."
    )
