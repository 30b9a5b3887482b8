"""The protocol of a sweep algorithm, and the records that pass through it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tnet.backend.namespaces import Array
from tnet.convergence import Status
from tnet.graph.network import Network
from tnet.graph.node import Node
from tnet.linalg.factorizations import compute_qr
from tnet.linalg.scaled import Scaled
from tnet.linalg.truncation import ErrorBudget, TruncationOptions
from tnet.rewrites.steps import build_svd_factorizer
from tnet.sweeping.schedules import Move
from tnet.sweeping.steps import Step


class SweepSettings(NamedTuple):
    """The settings of one sweep, which `UpdateRule.plan_sweep` may change.

    Attributes
    ----------
    moves : sequence of Move
        The steps of this sweep.
    max_rank : mapping of str to int
        The largest size, after a split, of each bond that has a limit.
    rtol : float
        The relative error that each split may make. With 0, only rounding error is dropped.
    expand_bonds : bool
        Whether to start by doubling the bonds of the nodes that have no output, within `max_rank`.
        Two-site steps alone cannot grow those.
    """

    moves: Sequence[Move]
    max_rank: Mapping[str, int]
    rtol: float
    expand_bonds: bool


class SweepRecord(NamedTuple):
    """What one sweep did.

    Attributes
    ----------
    change : float or None
        The relative change of the network, up to a phase. None if `tolerance` is None.
    discarded_weight : float
        The sum, over its splits, of the share of the squared norm that each dropped.
    max_discarded_weight : float
        The largest of those shares.
    max_rank : int
        The size of the largest bond afterwards.
    """

    change: float | None
    discarded_weight: float
    max_discarded_weight: float
    max_rank: int


class SweepResult(NamedTuple):
    """The result of `run_sweeps`.

    Attributes
    ----------
    network : Network
        The network after the last sweep.
    history : list of SweepRecord
        One record for each complete sweep.
    converged : bool
        Whether the last sweep met the tolerance, or the rule's own test.
    discarded_weight : float
        The sum of `discarded_weight` over `history`. On a tree each share is one of the whole
        network; with loops it is one of the merged pair.
    state : object
        The rule's last state.
    interrupted : bool
        Whether a `KeyboardInterrupt` ended the run; see `catch_interrupt`.
    """

    network: Network
    history: list[SweepRecord]
    converged: bool
    discarded_weight: float
    state: Any = None
    interrupted: bool = False


class Factors(NamedTuple):
    """The two matrices whose product replaces that of a `Split`.

    Attributes
    ----------
    left, right : array
        Of shapes (rows, rank) and (rank, columns).
    discarded_weight : float
        The share of the squared norm that the product lacks.
    is_isometry : bool
        Whether `left` has orthonormal columns.
    """

    left: Array
    right: Array
    discarded_weight: float = 0.0
    is_isometry: bool = True


class Split(NamedTuple):
    """The updated array as a matrix, whose rows stay on the source and columns go to the target.

    ```
        two sites:  --[source target]--         one site:  --[source]--bond--
                         |      |                              |
                        rows  columns                         rows    columns
    ```

    Attributes
    ----------
    matrix : array
        The matrix, of moderate scale.
    exponent : int
        The network holds `matrix * 2**exponent`.
    rows, columns : tuple of str
        The labels that its rows and its columns run over.
    sizes : mapping of str to int
        The size of each of those labels.
    bond : str
        The label of the bond between the factors.
    max_rank : int
        The largest size of that bond.
    rtol : float
        The relative error that the split may make.
    """

    matrix: Array
    exponent: int
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    sizes: Mapping[str, int]
    bond: str
    max_rank: int
    rtol: float

    def truncate_by_svd(self) -> Factors:
        """Factor the matrix by the truncated SVD, within `max_rank` and `rtol`.

        Returns
        -------
        Factors
            An orthonormal basis, its coefficients, and the weight that was dropped.
        """
        budget = ErrorBudget(
            TruncationOptions({self.bond: self.max_rank}, self.rtol), self.matrix.dtype
        )
        left, right = build_svd_factorizer(budget, self.bond)(self.matrix)
        return Factors(left, right, budget.discarded_weight)


class UpdateRule[S]:
    """The base class of a sweep algorithm. Only `update_tensor` has to be overridden.

    A rule holds what stays constant. Everything that changes is in a state of type `S`, which
    `run_sweeps` passes from each method to the next:

    ```
    for each sweep:
        settings, state = plan_sweep(settings, state)
        for move in settings.moves:
            array, state = update_tensor(step, state)           # after the merge
            factors, state = factor_matrix(step, split, state)
            array, state = finish_step(step, factors, state)    # at the target
        status, state = finish_sweep(result, state)
    ```
    """

    def plan_sweep(self, settings: SweepSettings, state: S) -> tuple[SweepSettings, S]:
        """Choose the moves and the truncation of the next sweep.

        Parameters
        ----------
        settings : SweepSettings
            Those that the arguments of `run_sweeps` give.
        state : object
            The current state.

        Returns
        -------
        settings : SweepSettings
            By default the same ones.
        state : object
            The next state.
        """
        return settings, state

    def should_merge(self, move: Move, nodes: Mapping[str, Node]) -> bool:
        """Decide whether a move of a two-site sweep merges its nodes, or updates only the source.

        Parameters
        ----------
        move : Move
            The next move.
        nodes : mapping of str to Node
            The current nodes.

        Returns
        -------
        bool
            By default True.
        """
        return True

    def update_tensor(self, step: Step, state: S) -> tuple[Array | Scaled, S]:
        """Compute the new value of the nodes under update.

        Parameters
        ----------
        step : Step
            The merged nodes and their environments.
        state : object
            The current state.

        Returns
        -------
        array : array or Scaled
            What replaces `step.array` or, as a `Scaled`, `step.scaled`.
        state : object
            The next state.
        """
        raise NotImplementedError(f"{type(self).__name__} must override update_tensor().")

    def factor_matrix(self, step: Step, split: Split, state: S) -> tuple[Factors, S]:
        """Factor the updated array. Extra columns in the left factor expand the bond.

        Parameters
        ----------
        step : Step
            The step that `update_tensor` received.
        split : Split
            The updated array as a matrix.
        state : object
            The current state.

        Returns
        -------
        factors : Factors
            By default from a QR factorization for one site, and otherwise a truncated SVD.
        state : object
            The next state.
        """
        if split.columns == (split.bond,):
            return Factors(*compute_qr(split.matrix)), state
        return split.truncate_by_svd(), state

    def finish_step(
        self, step: Step, factors: Factors, state: S
    ) -> tuple[Array | Scaled | None, S]:
        """Observe a split, or update the node that it has made the centre.

        Parameters
        ----------
        step : Step
            A one-site step at the target of the move, with environments of its own.
        factors : Factors
            What `factor_matrix` returned.
        state : object
            The current state.

        Returns
        -------
        array : array, Scaled or None
            A new value for the target. By default None, which leaves it unchanged.
        state : object
            The next state.
        """
        return None, state

    def finish_sweep(self, result: SweepResult, state: S) -> tuple[Status, S]:
        """Decide whether to go on after a sweep.

        Parameters
        ----------
        result : SweepResult
            The result so far.
        state : object
            The current state.

        Returns
        -------
        status : Status
            By default `Status.CONTINUE`, which leaves the decision to `tolerance`.
        state : object
            The next state.
        """
        return Status.CONTINUE, state
