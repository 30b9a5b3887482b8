"""A training run, and the records that it returns."""

import math
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from tnet.backend.dtypes import get_precision
from tnet.graph.network import Network
from tnet.learn.costs import estimate_costs, plan_memory
from tnet.learn.datasets import Dataset
from tnet.learn.evaluation import (
    compute_mean_loss,
    compute_outputs,
    get_output_label,
    prepare_model,
)
from tnet.learn.options import TrainingOptions
from tnet.learn.rule import Checkpoint, TrainingRule, TrainingState
from tnet.sweeping import Schedule, build_schedule
from tnet.sweeping.driver import run_sweeps
lazy from tnet.diagram.plots import plot_curves

DIVERGENCE_FACTOR = 10
"""Plain gradient steps have diverged once the loss is this many times that of the first network and
that of zero outputs. A smaller rise can be the transient of a stable learning rate."""

PACKAGE_DIRECTORY = str(Path(__file__).parents[1])
"""A warning is attributed to the first caller outside this directory."""


class History(dict[str, list[float]]):
    """The course of training: under each key, a list with one value for each sweep.

    The keys are `"loss"`, the weighted mean loss without the penalty; `"validation_loss"`, with
    early stopping only; `"max_rank"`, the size of the largest bond; and `"seconds"`, the time
    since the first sweep began.
    """

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the training loss, and any validation loss, against the sweep.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with one line for each loss.

        Examples
        --------
        >>> len(History(loss=[0.9, 0.4], validation_loss=[1.0, 0.7]).plot().lines)
        2
        """
        legends = {"loss": "training", "validation_loss": "validation"}
        curves = {legend: self[key] for key, legend in legends.items() if key in self}
        return plot_curves(curves, "sweep", "mean loss", ax)


class Trained(NamedTuple):
    """The result of `train`.

    Attributes
    ----------
    network : Network
        The trained weights, with the outputs of the starting network.
    history : History
        The loss, the largest rank and the time after each sweep.
    """

    network: Network
    history: History


def run_training(
    net: Network,
    dataset: Dataset,
    options: TrainingOptions,
    rng: np.random.Generator,
    validation: Dataset | None = None,
) -> Trained:
    """Train `net`, and return the network of the last sweep, or of the least `validation` loss.

    A `KeyboardInterrupt` becomes a warning, and the network is that of the last complete step.
    """
    model = prepare_model(net).build_network()
    output = get_output_label(net, len(dataset.features))
    sizes = {label: edge.size for label, edge in net.edges.items()}
    costs = estimate_costs(net.structure, sizes, output, options)
    itemsize = get_precision(net.dtype).itemsize
    rule = TrainingRule(
        options=options,
        dataset=dataset,
        validation=validation,
        output=output,
        schedule=_build_training_schedule(model, output, options),
        memory_plan=plan_memory(costs, itemsize, len(dataset.weights), options.memory_limit),
        max_loss=_compute_max_loss(net, dataset, options),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        result = run_sweeps(
            model,
            rule,
            options.n_sites,
            math.ceil(options.n_sweeps),
            tolerance=None,
            state=TrainingState(rng, Checkpoint(net)),
            schedule=rule.schedule,
            catch_interrupt=True,
            rng=rng,
            progress=options.progress,
        )
    history = History()
    for record in result.state.records:
        for key, value in record.items():
            history.setdefault(key, []).append(value)
    if result.interrupted:
        warnings.warn(
            "Training was interrupted. The network is that of the last complete step.",
            skip_file_prefixes=(PACKAGE_DIRECTORY,),
        )
        return Trained(result.network, history)
    return Trained(result.state.best.network, history)


def _build_training_schedule(
    net: Network, output: str | None, options: TrainingOptions
) -> Schedule:
    """Return a schedule that starts at the output edge, and with two sites carries that along."""
    if output is None:
        return build_schedule(net, options.n_sites, orthogonalize=options.orthogonalize)
    return build_schedule(
        net,
        options.n_sites,
        start=net.edges[output].nodes[0],
        orthogonalize=options.orthogonalize,
        carried_labels=[output] if options.n_sites == 2 else [],
    )


def _compute_max_loss(net: Network, dataset: Dataset, options: TrainingOptions) -> float:
    """Return the mean loss above which training has diverged."""
    if options.learning_rate is None:
        return math.inf
    outputs = compute_outputs(net, dataset.features)
    losses = [compute_mean_loss(x, dataset, options.loss) for x in (0 * outputs, outputs)]
    return DIVERGENCE_FACTOR * max(map(abs, losses))
