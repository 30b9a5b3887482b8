"""Reassociating `(X·a)·b` as `X·(a·b)`, where that saves a pass over a large X."""

from tnet.contraction.hypergraph import Hypergraph, Term
from tnet.contraction.orders import ContractionOrder, Path, estimate_seconds, extend_path

MAX_FUSED_ENTRIES = 256
"""The size limit of `a·b`. A larger one adds more multiplications than a pass over X is worth."""

MIN_TARGET_ENTRIES = 8 * MAX_FUSED_ENTRIES
"""For a smaller `X·a`, the pass that is saved costs no more than computing `a·b`."""

type _PendingStep = tuple[int, int, Term, Term]
"""A step `X·a` that is not in the new path yet: the new numbers of X and a, and their labels."""


def fuse_small_operands(hypergraph: Hypergraph, order: ContractionOrder) -> ContractionOrder:
    """Return `order` with the successive small partners of each large operand multiplied first."""
    terms = order.terms
    entries = order.entries
    if max(entries) < MIN_TARGET_ENTRIES:
        return order
    input_count = len(hypergraph.terms)
    path: Path = []
    new_numbers = list(range(len(terms)))
    pending: dict[int, _PendingStep] = {}

    def emit_operand(operand: int) -> int:
        """Append the pending step that computes `operand`, if any, and return its new number."""
        if operand in pending:
            new_numbers[operand] = extend_path(path, input_count, pending.pop(operand)[:2])
        return new_numbers[operand]

    for result, (large, small) in enumerate(order.path, input_count):
        if entries[large] < entries[small]:
            large, small = small, large
        b = emit_operand(small)
        if large in pending and entries[large] >= MIN_TARGET_ENTRIES:
            x, a, x_term, a_term = pending[large]
            fused_term = (a_term | terms[small]) & (x_term | terms[result])
            if hypergraph.count_entries(fused_term) <= MAX_FUSED_ENTRIES:
                fused_seconds = estimate_seconds(hypergraph.count_entries(x_term | fused_term), 0)
                first_cost = hypergraph.count_entries(x_term | a_term)
                second_cost = order.step_costs[result - input_count]
                if fused_seconds < estimate_seconds(first_cost + second_cost, 2 * entries[large]):
                    del pending[large]
                    fused = extend_path(path, input_count, (a, b))
                    pending[result] = (x, fused, x_term, fused_term)
                    continue
        pending[result] = (emit_operand(large), b, terms[large], terms[small])
    emit_operand(len(terms) - 1)
    return ContractionOrder(hypergraph, path)
