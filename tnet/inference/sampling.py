"""The distribution |T|² / ‖T‖²: exact samples and marginals."""

import math
from collections.abc import Container, Hashable, Mapping

import numpy as np

from tnet.backend.namespaces import Array, get_namespace, to_numpy, use_full_precision
from tnet.contraction.execution import contract_scaled
from tnet.contraction.operands import Operand, contract_arrays
from tnet.errors import ArgumentError
from tnet.graph.builder import NetworkBuilder
from tnet.graph.combine import join
from tnet.graph.names import Labels, check_name, read_labels
from tnet.graph.network import Network, require_network
from tnet.graph.node import Node
from tnet.graph.precision import detach_network
from tnet.graph.trees import RootedTree, TreeEdge
from tnet.linalg.scaled import rescale_mantissa
from tnet.memory.limits import require_memory
from tnet.rewrites.gauge import move_center, require_tree
from tnet.validation import Seed, check_integer, make_generator

SAMPLE_LABEL = sentinel("SAMPLE_LABEL")

MAX_BATCH_ENTRIES = 1 << 21
"""The arrays of a batch of samples have about this many entries, which bounds the memory."""

MIN_BATCH_SIZE = 16
"""A batch has at least this many samples, so that even a huge node is read for several at once."""

ZERO_NETWORK_MESSAGE = "The network is zero, so it gives no distribution."


@use_full_precision
def marginal(net: Network, labels: Labels) -> Array:
    """Compute the probabilities of some outputs under |T|² / ‖T‖², with all others summed.

    It costs one contraction of the network with its conjugate, with `labels` left open.

    Parameters
    ----------
    net : Network
        The amplitudes T, on any graph and of any scale.
    labels : labels
        The outputs to keep.

    Returns
    -------
    array
        Real probabilities that sum to 1, with one axis for each of `labels`.

    Raises
    ------
    StructureError
        If one of `labels` is not an output.
    ArgumentError
        If the network is zero.

    Examples
    --------
    >>> import tnet
    >>> marginal(tnet.from_einsum("ab", [[1, 1], [1, 2]]), "a") * 7
    array([2., 5.])
    """
    outputs = dict.fromkeys(require_network(net).outputs)
    kept_labels = [check_name(label, outputs, "output") for label in read_labels(labels)]
    squared = join(net.conj(), net, keep=kept_labels).with_outputs(kept_labels)
    mantissa = rescale_mantissa(contract_scaled(squared)).mantissa
    weights = get_namespace(mantissa).abs(mantissa)
    if not (total := weights.sum()):
        raise ArgumentError(ZERO_NETWORK_MESSAGE)
    return weights / total


@use_full_precision
def sample(net: Network, n: int, rng: Seed = None) -> Array:
    """Draw independent indices of a tree network, each with probability |T|² / ‖T‖².

    After one orthogonalization, a sample costs a few products with each node.

    Parameters
    ----------
    net : Network
        The amplitudes T, on a tree and of any scale.
    n : int
        The number of samples.
    rng : seed or numpy.random.Generator, optional
        The source of randomness. By default each call differs.

    Returns
    -------
    numpy.ndarray
        Integers, with a row for each sample and a column for each output.

    Raises
    ------
    StructureError
        If the network is not a tree.
    ArgumentError
        If the network is zero.
    TooLargeError
        If the samples would not fit in memory.

    References
    ----------
    A. J. Ferris and G. Vidal, "Perfect sampling with unitary tensor networks", Physical Review B
    85, 165146 (2012).

    Examples
    --------
    >>> import tnet
    >>> sample(tnet.tt_svd([[0, 0], [5, 0]]).network, 2)
    array([[1, 0],
           [1, 0]])
    """
    builder = NetworkBuilder(detach_network(net))
    sample_count = check_integer(n, "n", minimum=0)
    generator = make_generator(rng)
    tree = require_tree(builder, next(iter(builder.nodes)), "it cannot be sampled exactly")
    move_center(builder, tree)
    nodes = {name: Node(to_numpy(node.array), node.labels) for name, node in builder.nodes.items()}
    if not nodes[tree.root].array.any():
        raise ArgumentError(ZERO_NETWORK_MESSAGE)
    require_memory(np.dtype(np.intp).itemsize * sample_count * len(net.outputs), "The samples")
    samples = np.empty((sample_count, len(net.outputs)), np.intp)
    max_node_entries = max(node.array.size for node in nodes.values())
    batch_size = max(MIN_BATCH_SIZE, MAX_BATCH_ENTRIES // max_node_entries)
    for start in range(0, sample_count, batch_size):
        batch = samples[start : start + batch_size]
        indices = _BatchSampler(nodes, builder.outputs, len(batch), generator).draw_outputs(tree)
        for column, label in enumerate(net.outputs):
            batch[:, column] = indices[label]
    return samples


class _BatchSampler:
    """Draws the outputs of a tree of isometries in turn, each conditioned on the earlier ones.

    A subtree not yet visited is summed over, which for an isometry is a sum over its bond. So that
    bond can be drawn like an output, and its index then discarded.
    """

    def __init__(
        self,
        nodes: Mapping[str, Node],
        outputs: Container[str],
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.nodes = nodes
        self.outputs = outputs
        self.batch_size = batch_size
        self.rng = rng
        self.indices: dict[str, Array] = {}
        self.conditions: dict[str, dict[str, Array]] = {name: {} for name in nodes}
        """For each node, the vectors that are contracted with its labels, one row per sample."""

    def draw_outputs(self, tree: RootedTree) -> dict[str, Array]:
        """Return the drawn indices by label. `tree` is rooted at the orthogonality centre."""
        self._draw_node_outputs(tree.root, None)
        for edge, is_downward in tree.iterate_tour():
            if not is_downward:
                self._condition_parent(edge)
                continue
            self._condition_child(edge)
            self._draw_node_outputs(edge.child, edge.label)
            if edge == tree.edges[-1]:  # The rest of the tour visits no new node.
                break
        return self.indices

    def _condition_child(self, edge: TreeEdge) -> None:
        child, bond, parent = edge
        conditions = self.conditions[parent]
        free_labels = [k for k in self.nodes[parent].labels if k != bond and k not in conditions]
        self.conditions[child][bond] = self._draw_labels(parent, free_labels, [bond])

    def _condition_parent(self, edge: TreeEdge) -> None:
        child, bond, parent = edge
        del self.conditions[child][bond]
        self.conditions[parent][bond] = self._draw_labels(child, [], [bond])
        del self.conditions[child]

    def _draw_node_outputs(self, name: str, parent_bond: str | None) -> None:
        node = self.nodes[name]
        if outputs := [label for label in node.labels if label in self.outputs]:
            child_bonds = [k for k in node.labels if k != parent_bond and k not in outputs]
            self._draw_labels(name, outputs, child_bonds)
            for label in outputs:
                one_hot = self.indices[label][:, None] == np.arange(node.get_size(label))
                self.conditions[name][label] = one_hot

    def _draw_labels(self, name: str, labels: list[str], open_labels: list[str]) -> Array:
        """Draw `labels` of a node, and return the unit vectors that remain on `open_labels`."""
        node = self.nodes[name]
        operands: list[Operand] = [
            (vectors.astype(node.array.dtype), [SAMPLE_LABEL, label])
            for label, vectors in self.conditions[name].items()
        ] or [(np.ones(self.batch_size), [SAMPLE_LABEL])]
        output: list[Hashable] = [SAMPLE_LABEL, *labels, *open_labels]
        sizes = [node.get_size(label) for label in labels]
        amplitudes = contract_arrays([(node.array, node.labels), *operands], output)
        amplitudes = amplitudes.reshape(self.batch_size, math.prod(sizes), -1)
        weights = np.einsum("nab,nab->na", amplitudes.conj(), amplitudes).real
        cumulative_weights = weights.cumsum(axis=1, dtype=float)
        thresholds = self.rng.random((self.batch_size, 1)) * cumulative_weights[:, -1:]
        choices = (cumulative_weights <= thresholds).sum(axis=1)
        if labels:
            self.indices.update(zip(labels, np.unravel_index(choices, sizes)))
        rows = np.arange(self.batch_size)
        return amplitudes[rows, choices] / np.sqrt(weights[rows, choices])[:, None]
