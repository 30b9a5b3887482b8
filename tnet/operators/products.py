"""An operator times a state or another operator, and expectation values."""

from typing import Any

from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.lazy_product import Layers, LazyProduct
from tnet.backend.gradients import refuse_gradients
from tnet.backend.namespaces import use_full_precision
from tnet.contraction.execution import contract_scaled
from tnet.errors import ArgumentError, StructureError
from tnet.formatting import format_list
from tnet.graph.combine import join
from tnet.graph.network import Approximation, Network, get_graph, require_network
from tnet.linalg.truncation import MaxRank
from tnet.operators.alignment import align_operator, get_rows_and_columns
from tnet.rounding.truncate import round_lazy_network


def adjoint(operator: Network) -> Network:
    """Return the conjugate transpose of an operator.

    Parameters
    ----------
    operator : Network
        A network whose outputs are its rows, then as many columns.

    Returns
    -------
    Network
        An operator with the same output labels. It shares real arrays with `operator`.

    Raises
    ------
    StructureError
        If `operator` has no outputs, or an odd number.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> adjoint(tnet.tt_matrix([np.ones((1, 2, 3, 1))])).shape
    (3, 2)
    """
    rows, columns = get_rows_and_columns(operator)
    swapped = operator.conj().rename(labels=dict(zip(rows + columns, columns + rows)))
    return swapped.with_outputs(rows + columns)


def multiply_exactly(operator: Network, state: Network) -> Network:
    """Return the exact product, in which the sizes of the bonds multiply."""
    return LazyProduct(operator, state, _align_layers).build_network()


def _align_layers(operator: Network, state: Network) -> Layers:
    return Layers(*align_operator(operator, state), template=state)


@refuse_gradients
@use_full_precision
def apply(
    operator: Network,
    state: Network,
    max_rank: MaxRank = None,
    rtol: float | None = None,
    method: str = "auto",
) -> Approximation:
    """Multiply a state or another operator by an operator, and round the product.

    On a tree the product of full rank is not built, unless so much cancels that it needs double
    precision or `method` is `"randomized"`.

    Parameters
    ----------
    operator : Network
        A network whose outputs are its rows, then its columns, with each row and its column on
        one node.
    state : Network
        A state or an operator of the same graph, under any names and labels.
    max_rank, rtol, method
        As for `truncate`.

    Returns
    -------
    Approximation
        A network with the names and labels of `state`, and its error relative to the product.

    Raises
    ------
    StructureError
        If the graphs differ, or the columns do not match the outputs of `state`.
    AccuracyError
        If so much cancels that rounding error alone exceeds `rtol`.
    TooLargeError
        If the work does not fit in memory.
    GradientError
        If an argument tracks gradients.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> flip = tnet.tt_matrix([np.array([[0, 1], [1, 0]]).reshape(1, 2, 2, 1)] * 2)
    >>> tnet.contract(apply(flip, tnet.tt_svd([[1, 2], [3, 4]]).network).network).round(9)
    array([[4., 3.],
           [2., 1.]])
    """
    product = LazyProduct(operator, state, _align_layers)
    return round_lazy_network(product, list(state.nodes)[-1], max_rank, rtol, method)


@use_full_precision
def expectation(operator: Network, state: Network) -> Any:
    """Return ⟨state|operator|state⟩ / ⟨state|state⟩, at the cost of contracting those two.

    Parameters
    ----------
    operator : Network
        A square operator of any graph.
    state : Network
        A state of any graph and any magnitude, with one output for each column of `operator`.

    Returns
    -------
    scalar
        The expectation value, which carries any gradient.

    Raises
    ------
    StructureError
        If the shapes do not match.
    ArgumentError
        If `state` is zero.
    RangeError
        If the result is beyond the range of the dtype.

    Examples
    --------
    >>> import numpy as np, tnet
    >>> count = tnet.local_operator([(1, {site: np.diag([0, 1])}) for site in range(3)], 3)
    >>> float(expectation(count, tnet.tensor_train([np.ones((1, 2, 1))] * 3)).round(9))
    1.5
    """
    rows, columns = get_rows_and_columns(operator)
    if operator.shape != 2 * require_network(state).shape:
        raise StructureError(
            f"An operator of shape ({format_list(operator.shape)}) has no expectation in a state "
            f"of shape ({format_list(state.shape)})."
        )
    # The prefix keeps the bonds of the state apart from the rows and columns.
    prefixed = {label: f"\0{label}" for label in get_graph(state).incidence}
    bra = state.rename(labels=prefixed | dict(zip(state.outputs, rows))).conj()
    ket = state.rename(labels=prefixed | dict(zip(state.outputs, columns)))
    numerator = contract_scaled(join(bra, operator, ket))
    squared_norm = abs(compute_inner_product(state, state))
    if not squared_norm.mantissa:
        raise ArgumentError("The state is zero, so it has no expectation values.")
    return (numerator / squared_norm).value("The expectation value", "Rescale the operator.")[()]
