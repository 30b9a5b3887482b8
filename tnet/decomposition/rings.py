"""Tensor rings from arrays, by the TR-SVD and the search of Mickelin and Karaman."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

from tnet.backend.arrays import pad_array, permute_axes
from tnet.backend.conversion import unify_arrays
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, use_full_precision
from tnet.contraction.tensors import ScaledTensor
from tnet.decomposition.trains import read_tensor
from tnet.decomposition.tree_svd import TreeDecomposer, TruncationStep, compute_tree_svd, read_sizes
from tnet.errors import ArgumentError
from tnet.fitting.targets import compute_dense_error
from tnet.graph.constructors import tensor_ring
from tnet.graph.network import Approximation, assemble_network
from tnet.graph.node import Node
from tnet.graph.pattern_structures import build_line_structure
from tnet.graph.structure import NodeSpec, Structure, assemble_structure
from tnet.graph.trees import RootedTree, TreeEdge
from tnet.linalg.products import compute_squared_norm
from tnet.linalg.projections import Projection
from tnet.linalg.scaled import extract_exponent
from tnet.linalg.truncated_svd import compute_truncated_svd
from tnet.linalg.truncation import ErrorBudget, MaxRank, TruncationOptions
from tnet.rounding.allocation import TreeProblem, allocate_ranks
from tnet.rounding.two_site_fit import Bases
from tnet.validation import check_integer, check_integers

MAX_SEARCH_ENTRIES = 1 << 26
"""The search ends once its candidates have read this many entries, which bounds its time."""

MIN_CANDIDATES = 2
"""The candidates that are computed for an array of any size."""

MEAN_RANK_SHARE = 0.25
"""For sharing the error budget, the mean rank of a bond is taken as this share of the largest
possible one, which is the root of the entry count."""

EXACT_ERROR_POWER = 0.5
"""Errors below eps to this power count as equal, so that rounding never outweighs storage."""

MEASURED_WEIGHT_POWER = 1.5
"""A discarded weight below eps to this power is near rounding error, and is not worth the
contraction that would measure the error exactly."""

EXACT_OPTIONS = TruncationOptions({}, 0.0)
"""The options that discard only rounding error."""


@refuse_gradients
@use_full_precision
def tr_svd(
    x: Array,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    start: int | None = None,
    first_ranks: Sequence[int] | None = None,
    max_parameters: int | None = None,
) -> Approximation:
    """Decompose an array into a tensor ring, and return it with its true relative error.

    The ring is opened at one mode. That mode's rank is divided between its two bonds, and the
    other cores come from a TT-SVD. Unless `max_rank` alone fixes the size, the modes and divisions
    are searched for the ring with the fewest parameters. A train is one of the candidates, and
    the ranks of each are allocated as in `tt_svd`.

    Each candidate costs about one `tt_svd`. The search ends once the candidates have read 2**26
    entries in total, but tries at least two.

    Parameters
    ----------
    x : array
        A dense array.
    max_rank : int, sequence of int or mapping of str to int, optional
        The largest size of every bond, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The bound on ‖x − ring‖ / ‖x‖. Without it and `max_rank`, only rounding error is discarded.
    start : int, optional
        The mode at which to open the ring.
    first_ranks : (int, int), optional
        The sizes of the bonds before and after that mode. They take precedence over `rtol`.
    max_parameters : int, optional
        The largest parameter count of the ring, which then has the least error found within that
        count. It takes precedence over `rtol`.

    Returns
    -------
    Approximation
        The ring, with nodes `G0`, `G1`, … and bonds `r0`, `r1`, …, and ‖x − ring‖ / ‖x‖.

    Raises
    ------
    ArgumentError
        If `x` is not a numeric array with an axis and an entry, `start` is not a mode,
        `first_ranks` exceed `max_rank`, `max_parameters` is below the least parameter count, or
        another option is invalid.
    UnknownNameError
        If a key of `max_rank` is not a bond.
    NonFiniteError
        If `x` holds NaN or infinity.
    AccuracyError
        If no limit on the size is given and `rtol` is below the precision of the dtype.
    GradientError
        If `x` tracks gradients.

    References
    ----------
    Q. Zhao, G. Zhou, S. Xie, L. Zhang and A. Cichocki, "Tensor Ring Decomposition",
    arXiv:1606.05535, 2016.

    O. Mickelin and S. Karaman, "On algorithms for and computing with the tensor ring
    decomposition", Numerical Linear Algebra with Applications, 2020.

    Examples
    --------
    >>> import tnet
    >>> x = tnet.contract(tnet.random(tnet.patterns.ring(4), 4, rank=[2, 1, 2, 2], rng=0))
    >>> tr_svd(x, rtol=1e-10).network.bonds
    {'r0': 2, 'r1': 1, 'r2': 2, 'r3': 2}
    """
    x = unify_arrays([read_tensor(x)])[0]
    structure = build_line_structure(x.ndim, closed=True)
    options = TruncationOptions.read_arguments(
        max_rank, rtol, structure.bonds, x.dtype, max_parameters
    )
    ring = _RingDecomposer(x, structure, options)
    if start is not None and check_integer(start, "start", minimum=0) >= x.ndim:
        raise ArgumentError(f"start must be one of the {x.ndim} modes, not {start}.")
    if first_ranks is not None:
        first_ranks = check_integers(first_ranks, "first_ranks", 2)
    options.require_feasible(sum(x.shape))
    if x.ndim == 1:
        return Approximation(tensor_ring([x.reshape(1, -1, 1)]), 0.0)
    modes = list(range(x.ndim)) if start is None else [int(start)]
    if first_ranks is not None:
        ring.require_within_limits(first_ranks, modes)
    is_search = rtol is not None or max_parameters is not None or max_rank is None
    if not is_search:
        # Ranks beyond the size of the first mode would be filled with zeros.
        modes = [min(modes, key=lambda k: max(1, math.prod(ring.get_max_ranks(k)) / x.shape[k]))]
    candidates = ring.iterate_candidates(modes, first_ranks, is_search)
    max_candidates = max(MIN_CANDIDATES, MAX_SEARCH_ENTRIES // math.prod(x.shape))
    error_floor = max(options.rtol, options.eps**EXACT_ERROR_POWER)
    return min(
        itertools.islice(candidates, max_candidates),
        key=lambda candidate: (max(candidate.error, error_floor), candidate.network.n_parameters),
    )


class _RingDecomposer:
    """The TR-SVDs of one array. Bond k follows mode k, so bond k − 1 precedes it."""

    def __init__(self, x: Array, structure: Structure, options: TruncationOptions) -> None:
        self.x = extract_exponent(x, "The array")
        self.shape = x.shape
        self.dtype = x.dtype
        self.squared_norm = compute_squared_norm(self.x.mantissa)
        self.structure = structure
        self.options = options
        self.max_parameters = options.max_parameters or math.inf
        self.names = list(structure.nodes)
        self.bonds = list(structure.bonds)

    def get_max_ranks(self, mode: int) -> tuple[int, int]:
        """Return the limits on the bonds before and after `mode`."""
        get_max_rank = self.options.get_max_rank
        return get_max_rank(self.bonds[mode - 1]), get_max_rank(self.bonds[mode])

    def require_within_limits(self, first_ranks: Sequence[int], modes: Sequence[int]) -> None:
        """Raise `ArgumentError` if `first_ranks` exceed the limits at one of `modes`."""
        for mode in modes:
            max_ranks = self.get_max_ranks(mode)
            if any(rank > max_rank for rank, max_rank in zip(first_ranks, max_ranks)):
                raise ArgumentError(f"first_ranks {first_ranks} are above max_rank at mode {mode}.")
        min_count = min([self._count_min_parameters(mode, *first_ranks) for mode in modes])
        if min_count > self.max_parameters:
            raise ArgumentError(
                f"max_parameters must be at least {min_count} with first_ranks {first_ranks}, not "
                f"{self.max_parameters}."
            )

    def iterate_candidates(
        self, modes: Sequence[int], first_ranks: Sequence[int] | None, is_search: bool
    ) -> Iterator[Approximation]:
        """Yield rings opened at each of `modes`: at every division of its rank if `is_search`."""
        is_allocated = self.options.rtol or self.options.max_parameters is not None
        for mode in modes:
            order = [*range(mode, len(self.shape)), *range(mode)]
            max_before, max_after = first_ranks or self.get_max_ranks(mode)
            has_train = bool(is_allocated and not first_ranks)
            if has_train:
                yield (train := self._decompose_as_train(order))
            projections = [self._truncate_first_mode(order, max_before * max_after, self.options)]
            # The rank that the train gives this mode is a second guess at the best one.
            if has_train:
                rank = train.network.bonds[self.bonds[mode]]
                if rank != projections[0].basis.shape[1]:
                    projections.append(self._truncate_first_mode(order, rank, EXACT_OPTIONS))
            for projection in projections:
                divisions = _list_rank_divisions(projection.basis.shape[1], max_before, max_after)
                if first_ranks:
                    divisions = [(max_before, max_after)]
                for before, after in divisions if is_search else divisions[:1]:
                    is_feasible = (
                        self._count_min_parameters(mode, before, after) <= self.max_parameters
                    )
                    if is_feasible and not (has_train and before == 1):
                        yield self._complete_ring(order, projection, before, after)

    def _count_min_parameters(self, mode: int, rank_before: int, rank_after: int) -> int:
        """Return the parameter count with these ranks around `mode`, and the others at 1."""
        ranks = [1] * len(self.shape)
        ranks[mode - 1] = rank_before
        ranks[mode] = rank_after
        return sum([ranks[k - 1] * size * ranks[k] for k, size in enumerate(self.shape)])

    def _decompose_as_train(self, order: list[int]) -> Approximation:
        """Return the ring whose bond before the first mode of `order` has size 1."""
        cut = self.bonds[order[-1]]
        specs = {
            name: NodeSpec(tuple([label for label in spec.labels if label != cut]), spec.pos)
            for name, spec in self.structure.nodes.items()
        }
        structure = assemble_structure(specs, self.structure.outputs)
        tree = self._build_tree(order)
        train, error = compute_tree_svd(self.x.mantissa, structure, tree, self.options, "auto")
        nodes = {}
        for name, node in train.nodes.items():
            labels = self.structure.nodes[name].labels
            shape = [1 if label == cut else node.get_size(label) for label in labels]
            nodes[name] = node._replace(array=node.array.reshape(shape), labels=labels)
        exponent = train.exponent + self.x.exponent
        return Approximation(assemble_network(nodes, train.outputs, exponent), error)

    def _build_tree(self, modes: list[int]) -> RootedTree:
        """Return the chain of the consecutive `modes`, rooted at the last."""
        edges = [
            TreeEdge(self.names[mode], self.bonds[mode], self.names[next_mode])
            for mode, next_mode in itertools.pairwise(modes)
        ]
        return RootedTree(self.names[modes[-1]], edges[::-1])

    def _truncate_first_mode(
        self, order: list[int], max_rank: int, options: TruncationOptions
    ) -> Projection:
        matrix = permute_axes(self.x.mantissa, order).reshape(self.shape[order[0]], -1)
        other_ranks = len(order) * math.sqrt(math.prod(self.shape)) * MEAN_RANK_SHARE
        share = len(matrix) / (len(matrix) + other_ranks)
        budget = ErrorBudget(options, self.dtype)
        criterion = budget.build_criterion(None, share, self.squared_norm)._replace(
            max_rank=max_rank
        )
        # With the largest singular vectors first, those of a train lie in one block of the core.
        return compute_truncated_svd(matrix, criterion, self.squared_norm).sort_basis()

    def _complete_ring(
        self, order: list[int], projection: Projection, rank_before: int, rank_after: int
    ) -> Approximation:
        """Return the ring whose first core is the basis of `projection`, padded to these ranks."""
        first_mode = order[0]
        outputs = self.structure.outputs
        first_bonds = self.bonds[first_mode - 1], self.bonds[first_mode]
        sizes = [self.shape[mode] for mode in order]
        padded_rank = rank_before * rank_after
        core = pad_array(projection.basis, (sizes[0], padded_rank))
        coefficients = projection.coefficients
        if is_padded := len(coefficients) < padded_rank:
            coefficients = pad_array(coefficients, (padded_rank, coefficients.shape[1]))

        first_node = Node(
            core.reshape(-1, rank_before, rank_after), (outputs[first_mode], *first_bonds)
        )
        projected = ScaledTensor(
            coefficients.reshape([rank_before, rank_after, *sizes[1:]]),
            (*first_bonds, *[outputs[mode] for mode in order[1:]]),
            self.x.exponent,
        )
        steps = self._list_steps(order, sizes, rank_before, rank_after)

        def run_pass(budget: ErrorBudget, bases: Bases | None) -> Approximation:
            budget.record_truncation(projection.discarded_weight, self.squared_norm)
            decomposer = TreeDecomposer(steps, budget, self.squared_norm, "auto", bases)
            decomposer.nodes[self.names[first_mode]] = first_node
            return decomposer.build_approximation(self.structure, decomposer.run_steps(projected))

        fixed_sizes = dict(zip(outputs, self.shape)) | dict(
            zip(first_bonds, (rank_before, rank_after))
        )
        size_reader = partial(read_sizes, self.structure, steps, fixed_sizes)
        problem = TreeProblem(self._build_tree(order[1:]), self.dtype, run_pass, size_reader)
        result = allocate_ranks(problem, self.options)
        if is_padded and result.error**2 > self.options.eps**MEASURED_WEIGHT_POWER:
            # The first core's zero columns remove a part of the later cores' error.
            return Approximation(result.network, compute_dense_error(result.network, self.x))
        return result

    def _list_steps(
        self, order: list[int], sizes: list[int], rank_before: int, rank_after: int
    ) -> list[TruncationStep]:
        """Return a step for each mode in `order` but the first and the last."""
        steps = []
        for stop, mode in enumerate(order[1:-1], 2):
            row_labels = self.bonds[mode - 1], self.structure.outputs[mode]
            row_count = rank_after * math.prod(sizes[1:stop])
            full_rank = min(row_count, rank_before * math.prod(sizes[stop:]))
            steps.append(TruncationStep(self.names[mode], row_labels, self.bonds[mode], full_rank))
        return steps


def _list_rank_divisions(rank: int, max_before: int, max_after: int) -> list[tuple[int, int]]:
    """Return pairs of bond sizes that hold `rank`: that nearest to a train, then the exact ones."""
    min_before = (rank + max_after - 1) // max_after
    sizes_before = range(min_before + 1, min(rank, max_before + 1))
    exact_divisions = [(size, rank // size) for size in sizes_before if rank % size == 0]
    return [(min_before, min(max_after, rank)), *exact_divisions]
