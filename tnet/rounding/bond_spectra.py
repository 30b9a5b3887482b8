"""What lowering each bond of a graph with loops would cost, and lowering it.

A small bond has an explicit metric, with size⁴ entries. For a large one, the metric is replaced by
the Kronecker product of two Gram matrices that are iterated around the loops, at O(d·R³) a node. On
a ring they are the dominant eigenvectors of the transfer operator.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import build_identity
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, to_numpy
from tnet.contraction.operands import tag_bra
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.environments.braket import BraKetEnvironment
from tnet.environments.cache import MessageCache
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Network
from tnet.linalg.factorizations import compute_svd
from tnet.linalg.gram import factor_gram_matrix
from tnet.linalg.products import compute_squared_norm, conjugate_transpose
from tnet.linalg.scaled import Rescaling
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.rewrites.metric_truncation import compute_tail_weights, truncate_in_metric
from tnet.rewrites.steps import absorb_matrix
from tnet.sweeping.schedules import build_schedule

MAX_EXPLICIT_METRIC_SIZE = 16
"""Factoring a bond in its explicit metric costs size⁶ several times. Above this size, that is more
than the refit of the nodes, which makes up for the Kronecker approximation."""

MAX_DENSE_ENVIRONMENT_ENTRIES = 1 << 18
"""Up to this size, the network with one bond cut is built and squared. On a small grid of high
ranks, that is far cheaper than the messages of two layers."""

MAX_GRAM_PASSES = 8
"""The passes over all Gram matrices. They only have to give a start and a ranking."""

GRAM_TOLERANCE = 1e-3
"""The passes stop once no Gram matrix, of norm 1, changes by more than this."""


class BondSpectrum(NamedTuple):
    """The estimated cost of each rank of a bond.

    Attributes
    ----------
    tail_weights
        At index k, from 0 to the bond's size, the squared relative error at rank k.
    factors
        For a large bond, a matrix for each of its nodes. Their first k rows give rank k.
    """

    tail_weights: Array
    factors: tuple[Array, Array] | None = None


def compute_bond_spectra(net: Network, bonds: Sequence[str]) -> dict[str, BondSpectrum]:
    """Return the spectrum of each of `bonds` whose size is above 1."""
    builder = NetworkBuilder(net)
    spectra = _compute_kronecker_spectra(builder, bonds)
    environment = _build_environment(builder, net)
    for bond in bonds:
        if bond not in spectra and builder.get_size(bond) > 1:
            metric = _compute_bond_metric(builder, environment, bond)
            spectra[bond] = BondSpectrum(compute_tail_weights(metric))
    return spectra


def lower_ranks(
    net: Network, ranks: Mapping[str, int], spectra: Mapping[str, BondSpectrum] | None = None
) -> Network:
    """Return `net` with bonds of at most `ranks`. Its `spectra`, if known, save some work."""
    builder = NetworkBuilder(net)
    bonds = [bond for bond, rank in ranks.items() if rank < builder.get_size(bond)]
    spectra = spectra or _compute_kronecker_spectra(builder, bonds)
    for bond in bonds:
        if bond in spectra and (factors := spectra[bond].factors):
            _absorb_factors(builder, bond, [factor[: ranks[bond]] for factor in factors])
    environment = _build_environment(builder, builder.build_network())
    budget = ErrorBudget(TruncationOptions(ranks, 0.0), net.dtype)
    for bond in bonds:
        if (size := builder.get_size(bond)) > ranks[bond]:
            metric = _compute_bond_metric(builder, environment, bond)
            identity = build_identity(size, metric).reshape(1, size, 1, size)
            left, right = truncate_in_metric(identity, metric, budget, bond)
            _absorb_factors(builder, bond, [left.T, right.T])
            environment.invalidate_nodes(builder.incidence[bond])
    return builder.build_network()


def _absorb_factors(builder: NetworkBuilder, bond: str, factors: Iterable[Array]) -> None:
    for name, factor in zip(builder.incidence[bond], factors):
        absorb_matrix(builder, name, bond, factor)


def _build_environment(builder: NetworkBuilder, net: Network) -> BraKetEnvironment:
    return BraKetEnvironment(builder.nodes, net.structure, build_schedule(net, 1).forest)


def _compute_bond_metric(
    builder: NetworkBuilder, environment: BraKetEnvironment, bond: str
) -> Array:
    """Return ⟨net|net⟩ with `bond` cut in both layers, up to a positive factor.

    ```
        bra   --A--0   1--B--        the axes of the result, where A is the first node of `bond`
                |         |
        ket   --A--2   3--B--
    ```
    """
    name = builder.incidence[bond][0]
    cut_end = ("cut", bond)
    ket = ScaledTensor.from_node(name, builder.nodes[name]).rename_labels({bond: cut_end})
    size = builder.get_size(bond)
    entry_count = size**2 * math.prod(map(builder.get_size, builder.outputs))
    if entry_count <= MAX_DENSE_ENVIRONMENT_ENTRIES:
        others = [ScaledTensor.from_node(k, x) for k, x in builder.nodes.items() if k != name]
        dense = contract_tensors([ket, *others], [*builder.outputs, cut_end, bond]).array
        matrix = dense.reshape(-1, size**2)
        return (conjugate_transpose(matrix) @ matrix).reshape([size] * 4)
    tensors = [*environment.list_tensors([name]), ket, ket.build_bra(builder.outputs)]
    return contract_tensors(tensors, [tag_bra(cut_end), tag_bra(bond), cut_end, bond]).array


def _compute_kronecker_spectra(
    builder: NetworkBuilder, bonds: Sequence[str]
) -> dict[str, BondSpectrum]:
    """Return the spectra of the large ones among `bonds`."""
    large_bonds = [bond for bond in bonds if builder.get_size(bond) > MAX_EXPLICIT_METRIC_SIZE]
    if not large_bonds:
        return {}
    messages = _iterate_gram_matrices(builder)
    return {
        bond: _factor_bond(*[messages.get_message(name, bond) for name in builder.incidence[bond]])
        for bond in large_bonds
    }


def _iterate_gram_matrices(builder: NetworkBuilder) -> MessageCache[Array]:
    """Return the Gram matrix that each node sends on each bond, with the bra's axis first."""

    def compute_gram_matrix(name: str, bond: str, incoming: dict[str, Array]) -> Array:
        ket = ScaledTensor.from_node(name, builder.nodes[name])
        bra = ket.build_bra([k for k in ket.labels if k != bond and k not in incoming])
        grams = [ScaledTensor(gram, (tag_bra(label), label)) for label, gram in incoming.items()]
        gram = contract_tensors([ket, *grams, bra], [tag_bra(bond), bond], Rescaling.ALWAYS).array
        return gram / (compute_squared_norm(gram) ** 0.5 or 1)

    def build_initial(name: str, bond: str) -> Array:
        return build_identity(builder.get_size(bond), builder.nodes[name].array)

    def measure_change(old: Array, new: Array) -> float:
        return float(compute_squared_norm(new - old) ** 0.5)

    incidence = {label: ends for label, ends in builder.incidence.items() if builder.is_bond(label)}
    messages = MessageCache(incidence, compute_gram_matrix)
    messages.iterate_messages(build_initial, measure_change, MAX_GRAM_PASSES, GRAM_TOLERANCE)
    return messages


def _factor_bond(first_gram: Array, second_gram: Array) -> BondSpectrum:
    """Return the SVD of the identity on a bond, in the Kronecker product of two Gram matrices."""
    first_root = conjugate_transpose(factor_gram_matrix(first_gram))
    second_root = conjugate_transpose(factor_gram_matrix(second_gram))
    u, s, vh = compute_svd(first_root @ second_root.T)
    roots = (s + (get_precision(s.dtype).eps ** 2 * float(s[0]) or 1))[:, None] ** 0.5
    # These forms of the factors need no inverse of a Gram matrix, which may be singular.
    factors = (vh.conj() @ second_root / roots, conjugate_transpose(u) @ first_root / roots)
    tail_weights = np.append((to_numpy(s)[::-1] ** 2).cumsum()[::-1], 0.0)
    return BondSpectrum(tail_weights / (tail_weights[0] or 1), factors)
