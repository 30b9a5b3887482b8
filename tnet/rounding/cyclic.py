"""Rounding rings and other graphs with loops.

The bonds first get a good gauge. Then the loops are opened and the remaining tree is rounded, which
removes the ranks that are plainly redundant, as in `a + a`. Then loops that carry no mode are
removed. Then a search lowers the ranks further, within the user's limits. Each step is compared
with its input, with the loops closed.
"""

import math
import sys
from collections.abc import Collection
from contextlib import suppress

from tnet.algebra.norms import measure_relative_error
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.contraction.probing import estimate_relative_error, estimate_rounding_error
from tnet.errors import AccuracyError, StructureError, TooLargeError
from tnet.formatting import format_list
from tnet.graph.builder import NetworkBuilder
from tnet.graph.network import Approximation, Network
from tnet.linalg.truncation import TruncationOptions
from tnet.rewrites.cancellation import condition_loops, convert_with_error
from tnet.rewrites.steps import sum_local_labels
from tnet.rounding.cyclic_ranks import search_ranks
from tnet.rounding.cyclic_steps import round_as_tree, round_spanning_trees
from tnet.rounding.rank_steps import StepModel
from tnet.rounding.redundant_loops import remove_redundant_loops

MAX_ROUNDING_UNITS = 64
"""Removing redundant ranks may make this many `eps` of error, times the root of the node count."""

GAUGE_ERROR_UNITS = 16
"""A bad gauge amplifies the rounding of the input's entries, so a loop is redundant only up to that
error. Removing it may make this many times the error of one change of gauge."""

SUBSPACE_EPS_POWERS = (1 / 3, 1 / 2, 3 / 4)
"""The tolerances for the subspace of a redundant loop, as powers of `eps`. The first admits the
noise of a bad gauge, and the last keeps the small singular values of a graded ring."""

MAX_POLISHING_GAIN = 1e4
"""The subspace of a loop may amplify rounding error by this factor, which ALS then removes."""

CONVERSION_ERROR_UNITS = 2
"""The search leaves this many `eps` of `rtol`, times the root of the node count, for the conversion
of its result to single precision."""


def round_cyclic(
    net: Network,
    options: TruncationOptions,
    method: str,
    bonds: Collection[str] | None,
    reference_array: Array,
    *,
    is_exact_input: bool = False,
) -> Approximation:
    """Round `bonds`, by default all, in double precision.

    The result has the type of `reference_array`, and its error includes that of the conversion.
    With `is_exact_input`, `net` has that type and no rounding error of its own, unlike a computed
    product, so it is returned with an error of 0 if no rank can be lowered.
    """
    builder = NetworkBuilder(net)
    sum_local_labels(builder)
    net = builder.build_network()
    labels = [label for label in net.bonds if bonds is None or label in bonds]
    selected = _select_bonds(builder, labels, options)
    if options.max_parameters is not None:
        options.require_feasible(StepModel(net, {}).count_parameters(dict.fromkeys(selected, 1)))
    conditioned, gauge_error = condition_loops(net, selected)
    if not is_exact_input:
        gauge_error += estimate_rounding_error(conditioned)
    reduced, reduction_error = _remove_redundant_ranks(conditioned, options, method, selected)
    max_loop_error = _compute_max_loop_error(net, options, gauge_error)
    reduced, loop_error = _remove_loops(reduced, options, method, selected, max_loop_error)
    rounding_error = math.hypot(gauge_error, reduction_error, loop_error)
    remaining_options = options.deduct_error(rounding_error)
    truncated, error = _truncate_ranks(reduced, remaining_options, method, selected)
    converted, conversion_error = convert_with_error(truncated, reference_array)
    max_rounding_error = _compute_max_rounding_error(net, options)
    if conversion_error > max_rounding_error:
        error = measure_relative_error(converted, reduced)
    else:
        rounding_error += conversion_error
    error = math.hypot(error, rounding_error)
    is_no_gain = truncated.bonds == net.bonds or error > (options.rtol or max_loop_error)
    if is_exact_input and is_no_gain and not _exceeds_limits(net, options, selected):
        return Approximation(net, 0.0)
    return Approximation(converted, error)


def _select_bonds(
    builder: NetworkBuilder, labels: list[str], options: TruncationOptions
) -> list[str]:
    """Return the bonds among `labels`, or raise an error if a hyperedge exceeds `max_rank`."""
    for label in labels:
        if not builder.is_bond(label) and builder.get_size(label) > options.get_max_rank(label):
            raise StructureError(
                f"Edge {label!r} is a hyperedge on {format_list(builder.incidence[label])}, so it "
                "cannot be truncated. Leave it out of max_rank, or name the bonds with edges=."
            )
    return [label for label in labels if builder.is_bond(label)]


def _exceeds_limits(net: Network, options: TruncationOptions, bonds: list[str]) -> bool:
    if options.max_parameters is not None and net.n_parameters > options.max_parameters:
        return True
    sizes = net.bonds
    return any(sizes[bond] > options.get_max_rank(bond) for bond in bonds)


def _compute_max_rounding_error(net: Network, options: TruncationOptions) -> float:
    eps = max(options.eps, get_precision(net.dtype).eps)
    return MAX_ROUNDING_UNITS * eps * math.sqrt(len(net.nodes))


def _compute_max_loop_error(net: Network, options: TruncationOptions, gauge_error: float) -> float:
    """Return the error up to which a loop is redundant. `gauge_error` is in double precision."""
    amplification = gauge_error / sys.float_info.epsilon
    input_error = min(GAUGE_ERROR_UNITS * amplification * options.eps, math.sqrt(options.eps))
    max_error = _compute_max_rounding_error(net, options) + input_error
    return min(max_error, options.rtol / 2) if options.rtol else max_error


def _remove_redundant_ranks(
    net: Network, options: TruncationOptions, method: str, bonds: list[str]
) -> Approximation:
    """Discard what is rounding error with the loops open, if it is that with them closed too.

    An open loop can have a far larger norm than the closed one, so the result is compared with
    `net` itself.
    """
    reduced = round_spanning_trees(net, TruncationOptions({}, 0.0, options.eps), method, bonds)
    if reduced.bonds == net.bonds and not (options.rtol or _exceeds_limits(net, options, bonds)):
        return Approximation(net, 0.0)
    max_error = _compute_max_rounding_error(net, options)
    if options.rtol:
        max_error = min(max_error, options.rtol / 2)
    return _accept_within(reduced, net, max_error)


def _remove_loops(
    net: Network, options: TruncationOptions, method: str, bonds: list[str], max_error: float
) -> Approximation:
    """Remove the loops that carry no mode, and the ranks that this leaves redundant."""
    eps = max(options.eps, get_precision(net.dtype).eps)
    tolerances = [eps**power for power in SUBSPACE_EPS_POWERS]
    max_start_error = min(MAX_POLISHING_GAIN * max_error, tolerances[0])
    reduced = remove_redundant_loops(net, bonds, tolerances, max_error, max_start_error)
    if reduced is net:
        return Approximation(net, 0.0)
    reduced = _remove_redundant_ranks(reduced, options, method, bonds).network
    return _accept_within(reduced, net, max_error)


def _accept_within(reduced: Network, net: Network, max_error: float) -> Approximation:
    """Return `reduced` with its error if that is within `max_error`, or else `net`."""
    if (error := estimate_relative_error(reduced, net)) > max_error:
        with suppress(AccuracyError, TooLargeError):
            error = measure_relative_error(reduced, net)
    return Approximation(reduced, error) if error <= max_error else Approximation(net, 0.0)


def _truncate_ranks(
    net: Network, options: TruncationOptions, method: str, bonds: list[str]
) -> Approximation:
    """Truncate a network with no redundant rank, as far as `options` ask."""
    must_truncate = _exceeds_limits(net, options, bonds)
    if not (must_truncate or options.rtol):
        return Approximation(net, 0.0)
    margin = CONVERSION_ERROR_UNITS * options.eps * math.sqrt(len(net.nodes))
    options = options._replace(rtol=max(options.rtol - margin, 0.0))
    if (result := round_as_tree(net, options, method, bonds)) is not None:
        return result
    try:
        return search_ranks(net, options, method, bonds)
    except AccuracyError:  # The error of a candidate cannot be measured.
        if must_truncate:
            raise
        return Approximation(net, 0.0)
