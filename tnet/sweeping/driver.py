"""The one sweep loop."""

import itertools
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, Literal

from tnet.backend.dtypes import get_precision
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import Array, use_full_precision
from tnet.convergence import Status, run_until_converged
from tnet.errors import ArgumentError, ArgumentTypeError, StructureError
from tnet.graph.network import Network, get_graph, require_network
from tnet.linalg.scaled import Scaled
from tnet.linalg.truncation import MaxRank, TruncationOptions
from tnet.progress import track_progress
from tnet.sweeping.changes import measure_array_change, measure_network_change
from tnet.sweeping.engine import SweepEngine
from tnet.sweeping.rules import SweepRecord, SweepResult, SweepSettings, UpdateRule
from tnet.sweeping.schedules import Move, Schedule, build_schedule, check_moves
from tnet.sweeping.steps import Step
from tnet.validation import Seed, check_integer, check_nonnegative, check_option, make_generator

type UpdateFunction = Callable[[Step], Array | Scaled]

TOLERANCE_POWER = 0.4
"""The default tolerance is eps to this power: a little above √eps, to which an inner product
resolves a change, and to which a variational optimum determines its state."""


@refuse_gradients
@use_full_precision
def run_sweeps(
    net: Network,
    update: UpdateFunction | UpdateRule[Any],
    n_sites: int = 2,
    max_sweeps: int = 30,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    callback: Callable[[SweepResult], Any] | None = None,
    *,
    tolerance: float | Literal["auto"] | None = "auto",
    state: Any = None,
    schedule: Schedule | None = None,
    catch_interrupt: bool = False,
    rng: Seed = 0,
    progress: bool | None = None,
) -> SweepResult:
    """Merge, update and split each pair of neighbours, until the network stops changing.

    `fit`, `ground_state`, `solve`, `cross` and the estimators are rules on this function. Beyond
    the updates, a sweep costs one contraction and one SVD or QR for each move.

    Parameters
    ----------
    net : Network
        The starting point, on any graph.
    update : callable or UpdateRule
        A function from a `Step` to an array of the shape of `step.array`, or a rule, which can
        also keep a state, factor the update, and decide when to stop.
    n_sites : {1, 2}, default 2
        2 merges pairs and splits them again, so that ranks adapt; 1 updates single nodes.
    max_sweeps : int, default 30
        The most sweeps.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond after a split, or of each. It takes precedence over `rtol`.
    rtol : float, optional
        The relative error that each split may make. With neither, only rounding error is dropped.
    callback : callable, optional
        Called with the `SweepResult` after each sweep. Returning True ends the run.
    tolerance : float, "auto" or None, default "auto"
        The run has converged once a sweep changes the network by less than this share of its norm,
        up to a phase. `"auto"` is 5e-7 in double precision and 2e-3 in single. None leaves the
        test to the rule. On loops, and without orthogonality, each step must change its nodes by
        less.
    state : object, optional
        The first state of an `UpdateRule`.
    schedule : Schedule, optional
        The order of the moves; by default `build_schedule(net, n_sites)`.
    catch_interrupt : bool, default False
        Whether a `KeyboardInterrupt` returns the result of the last complete step.
    rng : seed or numpy.random.Generator, default 0
        For the directions that expand the bonds of a tree's inner nodes before a two-site sweep.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    SweepResult
        With `network`, `history`, `converged`, `discarded_weight` and `state`.

    Raises
    ------
    ArgumentError
        If an update has another shape than `step.array`, or a function is to change ranks with
        `n_sites=1`.
    NonFiniteError
        If an update holds NaN or infinity.
    GradientError
        If an input or an update tracks gradients.

    References
    ----------
    S. R. White, "Density matrix formulation for quantum renormalization groups", Physical Review
    Letters 69, 2863 (1992).

    Examples
    --------
    >>> import tnet
    >>> target = tnet.random(tnet.patterns.chain(6), 2, rank=3, rng=0)
    >>> start = tnet.random(tnet.patterns.chain(6), 2, rank=1, rng=1)
    >>> result = run_sweeps(start, lambda step: step.get_environment(target).conj())
    >>> result.converged, tnet.distance(result.network, target) < 1e-10
    (True, True)
    """
    check_option(n_sites, "n_sites", (1, 2))
    max_sweeps = check_integer(max_sweeps, "max_sweeps", minimum=0)
    bonds = () if max_rank is None else require_network(net).bonds
    options = TruncationOptions.read_arguments(max_rank, rtol, bonds, require_network(net).dtype)
    rule = _read_rule(update, n_sites == 1 and (max_rank is not None or rtol is not None))
    if not (callback is None or callable(callback)):
        raise ArgumentTypeError(f"callback must be a function or None, not {callback!r}.")
    if isinstance(tolerance, str) and tolerance == "auto":
        tolerance = get_precision(net.dtype).eps ** TOLERANCE_POWER
    elif tolerance is not None:
        tolerance = check_nonnegative(tolerance, "tolerance")
    schedule = _read_schedule(schedule, net, n_sites)
    expand_bonds = n_sites == 2 and schedule.is_tree and schedule.orthogonalize
    defaults = SweepSettings(schedule.moves, options.max_ranks, options.rtol, expand_bonds)
    run = _Run(SweepEngine(net, rule, state, schedule, n_sites), tolerance, callback, rng)
    try:
        with closing(run.iterate_sweeps(defaults, max_sweeps, progress)) as sweeps:
            return run.build_result(run_until_converged(sweeps, max_sweeps))
    except KeyboardInterrupt:
        if not catch_interrupt:
            raise
        return run.build_result(False)._replace(interrupted=True)


@refuse_gradients
def sweep(
    net: Network,
    update: UpdateFunction,
    n_sites: int = 2,
    n_sweeps: int = 1,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    progress: bool | None = None,
) -> Network:
    """Run a fixed number of sweeps, and return only the network; see `run_sweeps`.

    One sweep goes there and back over a tree, with the orthogonality centre, and once around a
    ring. On other graphs it follows a spanning tree, and pairs also take in the other bonds.

    Parameters
    ----------
    net : Network
        The starting point.
    update : callable
        From a `Step` to a new array of the shape of `step.array`.
    n_sites : {1, 2}, default 2
        2 merges pairs and splits them again, so that ranks adapt; 1 keeps the ranks.
    n_sweeps : int, default 1
        The number of sweeps.
    max_rank : int, sequence or mapping, optional
        The largest size of every bond after a split, or of each.
    rtol : float, optional
        The relative error that each split may make in the merged pair.
    progress : bool, optional
        Whether to show a bar. By default it appears if the call is slow.

    Returns
    -------
    Network
        The network after the last sweep.

    Raises
    ------
    ArgumentError
        If an update has the wrong shape, or `max_rank` or `rtol` is given with `n_sites=1`.
    NonFiniteError
        If an update holds NaN or infinity.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(4), 3, rank=3, rng=0)
    >>> sweep(net, lambda step: step.array, max_rank=2).bonds
    {'r0': 2, 'r1': 2, 'r2': 2}
    """
    n_sweeps = check_integer(n_sweeps, "n_sweeps", minimum=0)
    changes_ranks = max_rank is not None or rtol is not None
    rule = _FunctionRule(update, n_sites == 1 and changes_ranks, allows_expansion=False)
    return run_sweeps(
        net, rule, n_sites, n_sweeps, max_rank, rtol, tolerance=None, progress=progress
    ).network


class _FunctionRule(UpdateRule[Any]):
    """A rule that only calls a function on each step."""

    def __init__(self, function: Any, has_unused_limits: bool, allows_expansion: bool) -> None:
        if not callable(function) or isinstance(function, type):
            raise ArgumentTypeError(
                f"update must be a function from a step to an array, not {function!r}."
            )
        if has_unused_limits:
            raise ArgumentError(
                "Only a split can change a rank, so max_rank and rtol need n_sites=2."
            )
        self.function = function
        self.allows_expansion = allows_expansion

    def plan_sweep(self, settings: SweepSettings, state: Any) -> tuple[SweepSettings, Any]:
        return settings._replace(
            expand_bonds=settings.expand_bonds and self.allows_expansion
        ), state

    def update_tensor(self, step: Step, state: Any) -> tuple[Any, Any]:
        return self.function(step), state


class _Run:
    """The sweeps of one engine, with their records."""

    def __init__(
        self,
        engine: SweepEngine[Any],
        tolerance: float | None,
        callback: Callable[[SweepResult], Any] | None,
        rng: Seed,
    ) -> None:
        self.engine = engine
        self.tolerance = tolerance
        self.callback = callback
        self.rng = make_generator(rng)
        self.history: list[SweepRecord] = []

    def build_result(self, converged: bool, net: Network | None = None) -> SweepResult:
        """Return the result after the last complete step, whose network may be known already."""
        discarded_weight = math.fsum([record.discarded_weight for record in self.history])
        net = net or self.engine.checkpoint.build_network()
        return SweepResult(net, list(self.history), converged, discarded_weight, self.engine.state)

    def iterate_sweeps(
        self, defaults: SweepSettings, max_sweeps: int, progress: bool | None
    ) -> Generator[Status]:
        """Run one sweep for each status that is yielded."""
        engine = self.engine
        ticks = None
        previous = None
        while True:
            settings = engine.call_hook("plan_sweep", defaults)
            if settings.moves is not defaults.moves:
                moves = check_moves(engine.checkpoint.graph, settings.moves)
                settings = settings._replace(moves=moves)
            total = max_sweeps * len(settings.moves)
            ticks = ticks or track_progress(itertools.count(), total, "sweeping", progress)
            previous = self._run_sweep(settings, previous, ticks)
            yield self._decide_status(previous)

    def _run_sweep(
        self, settings: SweepSettings, previous: Network | None, ticks: Iterator[int]
    ) -> Network:
        engine = self.engine
        if settings.expand_bonds:
            engine.expand_inner_bonds(settings, self.rng)
        weights = [0.0]
        change = 0.0
        for move, _ in zip(settings.moves, ticks):
            old, new, discarded_weight = engine.run_step(move, settings)
            weights.append(discarded_weight)
            if self.tolerance is not None:
                change = max(change, measure_array_change(old, new), math.sqrt(discarded_weight))
        net = engine.checkpoint.build_network()
        # At a fixed point under truncation, each split takes back what its update has changed.
        is_truncated = self.tolerance is not None and max(weights) > (self.tolerance / 2) ** 2
        if is_truncated and previous is not None:
            change = min(change, measure_network_change(previous, net, engine.schedule))
        builder = engine.builder
        ranks = [builder.get_size(k) for k in builder.incidence if k not in builder.outputs]
        measured_change = None if self.tolerance is None else change
        record = SweepRecord(
            measured_change, math.fsum(weights), max(weights), max(ranks, default=1)
        )
        self.history.append(record)
        return net

    def _decide_status(self, net: Network) -> Status:
        engine = self.engine
        change = self.history[-1].change
        is_within_tolerance = change is not None and change <= (self.tolerance or 0.0)
        result = self.build_result(is_within_tolerance, net)
        status = engine.call_hook("finish_sweep", result)
        if not isinstance(status, Status):
            raise ArgumentTypeError(f"finish_sweep() must return a Status, not {status!r}.")
        if status is Status.CONTINUE and is_within_tolerance:
            status = Status.CONVERGED
        if self.callback is not None:
            result = result._replace(converged=status is Status.CONVERGED, state=engine.state)
            if self.callback(result) and status is Status.CONTINUE:
                return Status.STOPPED
        return status


def _read_rule(update: Any, has_unused_limits: bool) -> UpdateRule[Any]:
    if isinstance(update, UpdateRule):
        return update
    return _FunctionRule(update, has_unused_limits, allows_expansion=True)


def _read_schedule(schedule: Any, net: Network, n_sites: int) -> Schedule:
    if schedule is None:
        return build_schedule(net, n_sites)
    if not isinstance(schedule, Schedule):
        raise ArgumentTypeError(
            f"schedule must come from build_schedule(), not be a {type(schedule).__name__}."
        )
    graph = get_graph(net)
    check_moves(graph, [Move(*edge) for tree in schedule.forest for edge in tree.edges])
    if sum(len(tree.edges) + 1 for tree in schedule.forest) != len(graph.nodes):
        raise StructureError("schedule was built for a network with other nodes.")
    return schedule._replace(moves=check_moves(graph, schedule.moves))
