"""The public search for the mode order, the ranks and the graph of a tensor."""

import math
import time
from contextlib import suppress
from typing import Any

import numpy as np

from tnet.backend.conversion import unify_arrays
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, to_numpy, use_full_precision
from tnet.backend.threads import use_one_blas_thread
from tnet.contraction.execution import contract_scaled
from tnet.decomposition.candidates import Problem
from tnet.decomposition.loops import read_goal
from tnet.decomposition.trains import read_tensor
from tnet.errors import AccuracyError, ArgumentError, TooLargeError
from tnet.graph.network import Approximation, Network, get_graph, get_reference_array
from tnet.graph.paths import find_path_or_cycle
from tnet.graph.precision import convert_network_like, promote_to_double
from tnet.graph.topology import select_spanning_labels
from tnet.linalg.scaled import Rescaling, Scaled, extract_exponent, rescale_mantissa
from tnet.linalg.truncation import TruncationOptions
from tnet.progress import ProgressMeter
from tnet.rounding.truncate import truncate
from tnet.search.graph_edits import simplify_graph
from tnet.search.history import SearchHistory, SearchRecord, SearchResult
from tnet.search.portfolio import LoopSearch
from tnet.search.positions import assign_positions
from tnet.search.spectra import UnfoldingSpectra
from tnet.search.standard_form import close_chain, relabel_network, rename_nodes_by_mode
from tnet.search.trees import iterate_tree_candidates
from tnet.validation import Seed, check_executor, check_nonnegative, check_option, make_generator

TREE_FAMILIES = {"chain": "chain", "ring": "chain", "tree": "tree", "any": "tree"}
"""For each family, the one without loops that is searched first."""

TIDY_FUNCTIONS = {"ring": close_chain, "any": simplify_graph}
"""A ring has all its bonds, and any other graph has no loop through a bond of size 1."""

MAX_DENSE_ENTRIES = 1 << 22
"""A network of up to this many entries is searched as an array, which allows more kinds of move."""

MIN_NETWORK_RTOL = 1e-12
"""The default tolerance for a large network, whose reconnections each add rounding error."""

TREE_STAGE_SHARE = 0.4
"""The share of `max_time` after which a search with loops leaves the trees."""


@refuse_gradients
@use_full_precision
def search_topology(
    x: Array | Network,
    rtol: float | None = None,
    max_parameters: int | None = None,
    family: str = "any",
    max_time: float | None = None,
    executor: Any = None,
    *,
    rng: Seed = 0,
    progress: bool | None = None,
) -> SearchResult:
    """Search the mode orders, ranks and graphs for the network that suits a tensor best.

    It finds the best chain or tree from the spectra of unfoldings, then any graph that their exact
    ranks imply, and then improves graphs with loops by local search. The result is never worse than
    the best train that it met, but is not proved to be the optimum. Ctrl-C returns the best so far.

    By default the search ends once it stalls, or after a fixed amount of work: about a minute for
    10⁵ entries, and three at most. That makes it repeatable. It runs in NumPy, on one BLAS thread.

    Parameters
    ----------
    x : array_like or Network
        The tensor. A network of more than 2²² entries is never made dense.
    rtol : float, optional
        Find the fewest parameters within this relative error. With neither this nor
        `max_parameters`, only rounding error is dropped.
    max_parameters : int, optional
        Find the least error within this many parameters. It takes precedence over `rtol`.
    family : {"any", "chain", "ring", "tree"}, default "any"
        The graphs to search. Those of `"tree"` and `"any"` may have nodes without a mode. A ring
        has a bond of size 1 where a train is best.
    max_time : float, optional
        The limit in seconds, which if finite replaces the default amount of work. The first train
        is always completed. The result then depends on the machine.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Runs the searches from several starts in parallel. Without `max_time`, it does not change
        the result.
    rng : seed or numpy.random.Generator, default 0
        The source of the random starts and moves.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    SearchResult
        With `network`, its true relative `error`, the `history` of improvements, and `interrupted`.
        The outputs keep the order of the axes of `x`, and node `G{k}` holds mode k.

    Raises
    ------
    ArgumentError
        If `x` has no axis, an option is invalid, or `max_parameters` is below the count at rank 1.
    AccuracyError
        If `max_parameters` is None and `rtol` is below the precision of the dtype.
    NonFiniteError
        If `x` holds NaN or infinity.
    TooLargeError
        If a network cannot be converted to a train within the memory limit.
    GradientError
        If `x` tracks gradients.

    References
    ----------
    C. Li, J. Zeng, Z. Tao and Q. Zhao, "Permutation search of tensor network structures via local
    sampling", ICML (2022), states the problem.

    Examples
    --------
    >>> import tnet
    >>> ring = tnet.random(tnet.patterns.ring(5), 5, rank=2, rng=0)
    >>> result = search_topology(tnet.contract(ring).transpose(3, 0, 4, 1, 2), rtol=1e-6)
    >>> result.network.n_parameters == ring.n_parameters
    True
    """
    start_time = time.time()
    check_option(family, "family", TREE_FAMILIES)
    check_executor(executor)
    seconds = math.inf if max_time is None else check_nonnegative(max_time, "max_time")
    deadline = start_time + seconds if math.isfinite(seconds) else None
    generator = make_generator(rng)
    subject = _Subject(x.network if isinstance(x, Approximation) else x)
    reference_array = subject.reference_array
    options = TruncationOptions.read_arguments(
        None, rtol, (), reference_array.dtype, max_parameters
    )
    options.require_feasible(sum(subject.shape))
    run = _Run(subject, options, family, start_time)
    is_interrupted = False
    try:
        with use_one_blas_thread(), ProgressMeter("searching topologies", progress) as meter:
            run.search_trees(deadline, generator)
            if family != TREE_FAMILIES[family] and len(subject.shape) > 2:
                run.search_loops(deadline, executor, generator, meter)
    except KeyboardInterrupt:
        if not run.records:
            raise
        is_interrupted = True
    last = run.records[-1]
    options.require_met(last.error)
    network = last.network if family == "chain" else assign_positions(last.network)
    history = SearchHistory([*run.records[:-1], last._replace(network=network)])
    return SearchResult(network, last.error, history, is_interrupted)


class _Subject:
    """A user's tensor in NumPy, with outputs `i0`, `i1`, … and, if it is dense, without its scale.

    `network` is a user's network in that form, and None for an array.
    """

    def __init__(self, x: Array | Network) -> None:
        self.network: Network | None = None
        self.dense: Scaled | None = None
        if isinstance(x, Network):
            if not x.outputs:
                raise ArgumentError("x is a scalar network, which has no topology to search.")
            self.reference_array = get_reference_array(x)
            self.shape = x.shape
            self.outputs = x.outputs
            net = convert_network_like(x, to_numpy(self.reference_array))
            self.network = relabel_network(net, [f"i{mode}" for mode in range(len(x.shape))])
            if math.prod(x.shape) <= MAX_DENSE_ENTRIES:
                value = contract_scaled(promote_to_double(self.network))
                mantissa, exponent = rescale_mantissa(value, Rescaling.EAGER)
                self.dense = Scaled(mantissa.astype(self.network.dtype), exponent)
                self.network = self.network.times_two_to(-exponent)
        else:
            self.reference_array = unify_arrays([read_tensor(x)])[0]
            self.shape = tuple(self.reference_array.shape)
            self.outputs = tuple([f"i{mode}" for mode in range(len(self.shape))])
            array = np.ascontiguousarray(to_numpy(self.reference_array))
            self.dense = extract_exponent(array, "The array", Rescaling.EAGER)

    def export_network(self, net: Network) -> Network:
        """Return an approximation of this form as one of the user's tensor."""
        net = relabel_network(rename_nodes_by_mode(net) or net, self.outputs)
        exponent = 0 if self.dense is None else self.dense.exponent
        return convert_network_like(net, self.reference_array).times_two_to(exponent)


class _Run:
    """The stages of one search, and the record of each improvement."""

    def __init__(
        self, subject: _Subject, options: TruncationOptions, family: str, start_time: float
    ) -> None:
        self.subject = subject
        self.options = options
        self.family = family
        self.start_time = start_time
        self.records: list[SearchRecord] = []
        self.spectra = None if subject.dense is None else UnfoldingSpectra(subject.dense.mantissa)

    def search_trees(self, deadline: float | None, rng: np.random.Generator) -> None:
        """Set `problem`, with the best chain or tree."""
        if deadline is not None and self.family != TREE_FAMILIES[self.family]:
            deadline = self.start_time + TREE_STAGE_SHARE * (deadline - self.start_time)
        source = self.spectra or self.subject.network
        assert source is not None
        goal = read_goal(self.options, self.subject.reference_array)
        if self.spectra is None:
            goal = goal._replace(rtol=self.options.rtol or max(goal.rtol, MIN_NETWORK_RTOL))
        candidates = iterate_tree_candidates(source, goal, TREE_FAMILIES[self.family], rng)
        first = next(filter(None, candidates))
        value = Scaled(source.x, 0) if isinstance(source, UnfoldingSpectra) else source
        self.problem = Problem(value, goal, first, self._add_record)
        self._add_record(first)
        while deadline is None or time.time() < deadline:
            if (candidate := next(candidates, False)) is False:
                break
            if isinstance(candidate, Approximation):
                self.problem.record_result(candidate)

    def search_loops(
        self, deadline: float | None, executor: Any, rng: np.random.Generator, meter: ProgressMeter
    ) -> None:
        """Improve on the best tree, and on the user's own graph."""
        if max(self.problem.best.network.bonds.values()) == 1 and not self.options.max_parameters:
            return
        search = LoopSearch(self.problem, self.spectra, self.family, deadline, executor, rng, meter)
        if search.budget.fraction < 1:
            self._offer_own_graph()
            search.run_stages()

    def _offer_own_graph(self) -> None:
        if (net := self.subject.network and rename_nodes_by_mode(self.subject.network)) is None:
            return
        if self.family == "ring":
            if find_path_or_cycle(get_graph(net)) is None or len(net.nodes) > len(net.outputs):
                return
        elif len(select_spanning_labels(get_graph(net), net.bonds)[1]) > 1:
            return
        goal = self.problem.goal
        with suppress(AccuracyError, ArgumentError, TooLargeError):
            rounded, error = truncate(
                net, None, self.options.rtol, max_parameters=goal.max_parameters
            )
            rounded = rounded if self.family == "ring" else simplify_graph(rounded)
            self.problem.record_result(Approximation(rounded, error))

    def _add_record(self, result: Approximation) -> None:
        net = result.network
        if self.family in TIDY_FUNCTIONS:
            net = TIDY_FUNCTIONS[self.family](net)
        net = self.subject.export_network(net)
        seconds = time.time() - self.start_time
        self.records.append(SearchRecord(seconds, net.n_parameters, result.error, net))
