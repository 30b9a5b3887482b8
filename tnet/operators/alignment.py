"""Operators: networks whose outputs are all their rows, then all their columns."""

from tnet.algebra.matching import unify_networks
from tnet.errors import StructureError
from tnet.formatting import format_list
from tnet.graph.isomorphism import match_graphs
from tnet.graph.names import make_unique_name
from tnet.graph.network import Network, get_graph, require_network
from tnet.graph.structure import remove_labels
from tnet.rewrites.balancing import balance_if_graded


def get_rows_and_columns(operator: Network) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the labels of the rows and of the columns, or raise `StructureError`."""
    outputs = require_network(operator).outputs
    site_count, is_odd = divmod(len(outputs), 2)
    if is_odd or not site_count:
        raise StructureError(
            "An operator's outputs are its rows, then as many columns, but this network has "
            f"{len(outputs)}."
        )
    return outputs[:site_count], outputs[site_count:]


def require_square(operator: Network) -> None:
    """Raise `StructureError` unless each row has the size of its column."""
    site_count = len(get_rows_and_columns(operator)[0])
    if operator.shape[:site_count] != operator.shape[site_count:]:
        raise StructureError(f"The operator must be square, not of shape {operator.shape}.")


def align_operator(operator: Network, state: Network) -> tuple[Network, Network]:
    """Return both networks with the node names and bonds of `state`, in one dtype.

    `state` may be an operator too. The rows of `operator` take the labels of the state's first
    outputs, and what is summed between the two gets new labels.
    """
    rows, columns = get_rows_and_columns(operator)
    site_count = len(rows)
    shape = require_network(state).shape
    column_sizes = operator.shape[site_count:]
    if len(shape) not in (site_count, 2 * site_count) or shape[:site_count] != column_sizes:
        raise StructureError(
            f"The operator's columns have sizes ({format_list(column_sizes)}), but what it acts "
            f"on has shape ({format_list(shape)})."
        )
    legs = state.outputs[:site_count]
    matching = match_graphs(
        remove_labels(operator.structure, rows),
        remove_labels(state.structure, state.outputs[site_count:]),
    )
    incidence = get_graph(operator).incidence
    # The layers are contracted node by node, which cannot sum a column that several nodes hold.
    has_local_sites = all(
        len(incidence[row]) == 1 and incidence[row] == incidence[column]
        for row, column in zip(rows, columns)
    )
    if matching is None or not has_local_sites:
        raise StructureError(
            "The operator and the state must be the same graph, with each row and its column on "
            "one node. Otherwise use join()."
        )
    new_names, new_labels = matching
    summed_labels = [make_unique_name(f"~{leg}", get_graph(state).incidence) for leg in legs]
    new_labels |= dict(zip(rows + columns, [*legs, *summed_labels]))
    upper = operator.rename(new_names, new_labels)
    lower = state.rename(labels=dict(zip(legs, summed_labels)))
    upper, lower = map(balance_if_graded, unify_networks([upper, lower]))
    return upper, lower
