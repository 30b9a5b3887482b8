"""Alternating minimization and DMRG on a dataset, as an update rule of `run_sweeps`."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.errors import DivergenceError
from tnet.graph.network import Network
from tnet.graph.node import Node
from tnet.learn.batches import Batch, EnvironmentFactory
from tnet.learn.costs import MemoryPlan
from tnet.learn.datasets import Dataset
from tnet.learn.descent import LinearMap, Objective, run_conjugate_gradients
from tnet.learn.design import DesignOperator
from tnet.learn.evaluation import compute_mean_loss, compute_outputs
from tnet.learn.options import TrainingOptions, rescale_ridge
from tnet.learn.preconditioner import KroneckerPreconditioner
from tnet.learn.samples import SampleIndices, merge_connected_factors, select_samples, take_samples
from tnet.linalg.scaled import Scaled, scale_by_power_of_two
from tnet.sweeping import Factors, Move, ScaledTensor, Schedule, Split, Status, SweepSettings
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

MAX_PAIR_GROWTH = 4
MAX_SMALL_PAIR_ENTRIES = 1 << 17
"""A pair is merged if it is at most this many times as large as its source, or has at most this
many entries. Otherwise moving the output edge across the bond adapts the rank at less cost."""

MIN_ITERATIONS = 2
MAX_ITERATIONS = 6
MAX_STEP_FLOPS = 5e7
"""An update takes as many conjugate-gradient iterations, within these bounds, as this number of
multiplications allows. The next steps change its environment, so convergence would gain little."""

CURVATURE_SMOOTHING = 0.1
MIN_CURVATURE = 1e-9
"""Each sample's curvature grows by this share of the mean and by this constant. A split then keeps
the outputs of the samples that are far from every class boundary, too."""

N_ITER_NO_CHANGE = 2
"""Early stopping ends after this many sweeps that do not lower the validation loss."""


class Checkpoint(NamedTuple):
    """The network after one sweep. Without a validation set its loss is infinite."""

    network: Network
    sweep_index: int = 0
    validation_loss: float = math.inf


class TrainingState(NamedTuple):
    """What changes during training.

    Attributes
    ----------
    best
        The latest network of the least validation loss.
    records
        For each complete sweep, its entries of `History`.
    batch
        The samples of the current sweep, or None before the first.
    preconditioner
        That of the latest update, in whose metric the split truncates. None with a learning rate.
    """

    rng: np.random.Generator
    best: Checkpoint
    records: tuple[dict[str, float], ...] = ()
    batch: Batch | None = None
    preconditioner: KroneckerPreconditioner | None = None


class _LocalProblem(NamedTuple):
    """The objective of a step on some samples, in terms of the network times `2**exponent`.

    `exponent` is that of the product of `factors`, so `array` needs only their mantissas.
    """

    objective: Objective
    indices: SampleIndices
    factors: list[ScaledTensor]
    exponent: int
    array: Array
    outputs: Array


@dataclass(frozen=True, eq=False)
class TrainingRule(UpdateRule[TrainingState]):
    """Minimize the loss on `dataset`, one node or one pair at a time.

    With two sites the output edge moves with the centre, so no message has an output axis.

    Attributes
    ----------
    validation
        The samples for early stopping, if any.
    output
        The label of the output edge, if the model has one.
    max_loss
        A mean loss above this raises `DivergenceError`.
    """

    options: TrainingOptions
    dataset: Dataset
    validation: Dataset | None
    output: str | None
    schedule: Schedule
    memory_plan: MemoryPlan
    max_loss: float
    start_time: float = field(default_factory=time.perf_counter)

    def plan_sweep(
        self, settings: SweepSettings, state: TrainingState
    ) -> tuple[SweepSettings, TrainingState]:
        """Select the samples of the next sweep, and shorten a fractional last sweep."""
        options = self.options
        stride, batch_size = self.memory_plan
        dataset = self.dataset
        if batch_size < len(dataset.weights):
            dataset = dataset.draw_subsample(batch_size, state.rng)
        if state.batch is None or state.batch.dataset is not dataset:
            batch = Batch.from_dataset(dataset, stride, options.has_free_intercept)
            state = state._replace(batch=batch)
        moves = settings.moves
        remaining_count = math.ceil(options.n_sweeps * len(moves)) - len(state.records) * len(moves)
        settings = SweepSettings(
            moves=moves[:remaining_count] if remaining_count < len(moves) else moves,
            max_rank=options.truncation.max_ranks,
            rtol=options.truncation.rtol,
            # An output edge that moves with the centre lets every bond grow.
            expand_bonds=options.n_sites == 2 and self.output is None,
        )
        return settings, state

    def should_merge(self, move: Move, nodes: Mapping[str, Node]) -> bool:
        """Merge each pair, except a large one on a tree along which the output edge moves."""
        if move.bond is None or not (self.schedule.carried_labels and self.schedule.is_tree):
            return True
        target = nodes[move.target]
        growth = math.prod(target.array.shape) / target.get_size(move.bond) ** 2
        pair_entries = growth * math.prod(nodes[move.source].array.shape)
        return growth <= MAX_PAIR_GROWTH or pair_entries <= MAX_SMALL_PAIR_ENTRIES

    def update_tensor(
        self, step: Step, state: TrainingState
    ) -> tuple[Array | Scaled, TrainingState]:
        """Take one plain gradient step, or a few preconditioned conjugate-gradient steps."""
        batch = state.batch
        assert batch is not None
        problem = self._build_problem(step, batch, state.rng)
        if self.options.learning_rate is not None:
            gradient = self._compute_mean_gradient(problem).align_mantissa(step.exponent)
            return step.array - self.options.learning_rate * gradient, state

        objective = problem.objective
        preconditioner = self._build_preconditioner(step, problem, batch)
        iteration_flops = len(objective.weights) * math.prod(problem.array.shape)
        iteration_count = min(
            max(int(MAX_STEP_FLOPS / iteration_flops), MIN_ITERATIONS), MAX_ITERATIONS
        )
        array, outputs = run_conjugate_gradients(
            objective, preconditioner.apply_inverse, problem.array, problem.outputs, iteration_count
        )
        if not isinstance(problem.indices, slice):
            _, output_gradient = objective.loss.evaluate(outputs, objective.targets)
            batch = batch.update_probabilities(problem.indices, output_gradient)
        state = state._replace(batch=batch, preconditioner=preconditioner)
        return Scaled(array, -problem.exponent), state

    def factor_matrix(
        self, step: Step, split: Split, state: TrainingState
    ) -> tuple[Factors, TrainingState]:
        """Truncate in the metric of the preconditioner, if there is one and ranks adapt."""
        if state.preconditioner is None or self.options.n_sites == 1:
            return super().factor_matrix(step, split, state)
        return state.preconditioner.truncate_split(split), state

    def finish_sweep(
        self, result: SweepResult, state: TrainingState
    ) -> tuple[Status, TrainingState]:
        """Record the sweep, and stop if the validation loss has stopped falling."""
        net = result.network
        record = {"loss": self._measure_loss(net, self.dataset)}
        self._require_stable(record["loss"])
        latest = Checkpoint(net, len(state.records))
        if self.validation is not None:
            record["validation_loss"] = self._measure_loss(net, self.validation)
            latest = latest._replace(validation_loss=record["validation_loss"])
        record["max_rank"] = max(net.bonds.values(), default=1)
        record["seconds"] = time.perf_counter() - self.start_time
        best = latest if latest.validation_loss <= state.best.validation_loss else state.best
        has_stalled = latest.sweep_index - best.sweep_index >= N_ITER_NO_CHANGE
        status = Status.STOPPED if has_stalled else Status.CONTINUE
        return status, state._replace(best=best, records=(*state.records, record))

    def _build_problem(self, step: Step, batch: Batch, rng: np.random.Generator) -> _LocalProblem:
        options = self.options
        indices: SampleIndices = slice(None)
        weights = batch.dataset.weights
        if options.loss.is_cross_entropy and options.learning_rate is None:
            indices, weights = batch.draw_samples(rng)
        factors = step.get_cache(batch.environment_factory).list_factors(step.nodes, step.labels)
        factors = merge_connected_factors(select_samples(factors, indices))
        exponent = sum([factor.exponent for factor in factors])
        is_centered = self.schedule.is_tree and self.schedule.orthogonalize
        objective = Objective(
            design=DesignOperator(factors, _get_sizes(step), self.output),
            loss=options.loss,
            targets=take_samples(batch.dataset.targets, indices),
            weights=weights,
            ridge=rescale_ridge(options.ridge, exponent),
            apply_gram=_build_gram_map(step) if options.ridge and not is_centered else None,
            project_intercept=self._build_intercept_map(step, batch.intercept_factory),
        )
        array = step.scaled.align_mantissa(-exponent)
        outputs = objective.design.compute_outputs(array)
        return _LocalProblem(objective, indices, factors, exponent, array, outputs)

    def _build_intercept_map(
        self, step: Step, factory: EnvironmentFactory | None
    ) -> LinearMap | None:
        """Return the Hessian of half the squared intercept, or None without a `factory`."""
        if factory is None:
            return None
        factors = step.get_cache(factory).list_factors(step.nodes, step.labels)
        design = DesignOperator(merge_connected_factors(factors), _get_sizes(step), self.output)
        exponent = 2 * sum([factor.exponent for factor in factors])

        def project_intercept(array: Array) -> Array:
            image = design.apply_transpose(design.compute_outputs(array))
            return scale_by_power_of_two(image, exponent)

        return project_intercept

    def _build_preconditioner(
        self, step: Step, problem: _LocalProblem, batch: Batch
    ) -> KroneckerPreconditioner:
        objective = problem.objective
        indices, probabilities = batch.select_gram_samples(problem.indices)
        weights = objective.weights
        relative_damping = 0.0
        if objective.loss.compute_curvature is None:
            # While much is unexplained, an undamped step would fit it along directions that few
            # samples constrain, and later steps are slow to remove those.
            unexplained_share = _compute_unexplained_share(problem, batch.baseline)
            relative_damping = unexplained_share / len(weights)
        else:
            curvatures = objective.loss.compute_curvature(problem.outputs)
            smoothing = CURVATURE_SMOOTHING * (curvatures * weights).sum() / weights.sum()
            weights = weights * (curvatures + smoothing + MIN_CURVATURE)
        labels = [label for label in step.labels if label != self.output]
        source_labels = set(step.before[step.move.source].labels) - {step.move.bond}
        source_side = [label for label in labels if label in source_labels]
        target_side = [label for label in labels if label not in source_labels]
        return KroneckerPreconditioner(
            factors=select_samples(problem.factors, indices),
            weights=weights[indices] / convert_like(probabilities, weights),
            sizes=_get_sizes(step),
            sides=(source_side, target_side),
            ridge=objective.compute_penalty_curvature(problem.array),
            relative_damping=relative_damping,
            output_weights=objective.loss.output_weights if self.output in step.labels else None,
        )

    def _compute_mean_gradient(self, problem: _LocalProblem) -> Scaled:
        """Return the gradient, with respect to `step.scaled`, of the objective per unit weight."""
        objective = problem.objective
        loss, output_gradient = objective.evaluate_loss(problem.outputs)
        total_weight = float(objective.weights.sum())
        self._require_stable(loss / total_weight)
        gradient = objective.compute_gradient(problem.array, output_gradient)
        return Scaled(gradient / total_weight, problem.exponent)

    def _measure_loss(self, net: Network, dataset: Dataset) -> float:
        return compute_mean_loss(compute_outputs(net, dataset.features), dataset, self.options.loss)

    def _require_stable(self, loss: float) -> None:
        if not loss <= self.max_loss:
            raise DivergenceError(
                f"Training diverged with learning_rate={self.options.learning_rate}: the mean loss "
                f"reached {loss:.3g}. Lower learning_rate, or pass None for preconditioned steps."
            )


def _get_sizes(step: Step) -> dict[str, int]:
    return dict(zip(step.labels, step.scaled.mantissa.shape))


def _build_gram_map(step: Step) -> LinearMap:
    """Return the product with the Gram matrix of the nodes outside `step`."""
    gram = step.get_effective_operator(None)
    return lambda array: scale_by_power_of_two(gram.apply_mantissa(array), gram.exponent)


def _compute_unexplained_share(problem: _LocalProblem, baseline: Array) -> float:
    """Return the loss relative to that of the constant outputs `baseline`, but at most 1."""
    loss, _ = problem.objective.evaluate_loss(problem.outputs)
    baseline_loss, _ = problem.objective.evaluate_loss(0 * problem.outputs + baseline)
    return min(abs(loss) / (abs(baseline_loss) or 1), 1)
