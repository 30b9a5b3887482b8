"""The results of `compare`, and their tables."""

import html
from collections.abc import Iterator, Mapping
from typing import NamedTuple

lazy from matplotlib.axes import Axes

from tnet.curves import Curve
from tnet.formatting import format_list, format_text_table
from tnet.graph.classification import Topology, classify_topology, count_loops
from tnet.graph.network import Network
from tnet.linalg.goals import Goal
lazy from tnet.diagram.plots import plot_points, plot_size_curves

HEADER = ["candidate", "parameters", "of dense", "max rank", "error", "time", "topology", "ranks"]

TEXT_COLUMNS = ("candidate", "topology", "ranks")
"""The columns that are aligned to the left."""

MAX_PRINTED_RANKS = 10
"""More ranks would wrap a line of the table, so those in the middle are elided."""

LOOP_COUNTS = {"train": 0, "tree": 0, "ring": 1}
"""The topologies to which a network with more loops can collapse."""


class Trial(NamedTuple):
    """One candidate's result in a `Comparison`.

    Attributes
    ----------
    name : str
        The candidate's name.
    parameters : int
        The number of entries that `network` stores.
    error : float
        The true relative error on the array.
    seconds : float
        The wall time of the decomposition.
    network : Network
        The approximation of the array or, with a curve, of `curve.tensorize(x, mode_size)`.
    curve : Curve or None
        The candidate's curve, if it has one.
    """

    name: str
    parameters: int
    error: float
    seconds: float
    network: Network
    curve: Curve | None

    @property
    def ranks(self) -> list[int]:
        """The size of each bond, in the order of `network.bonds`."""
        return list(self.network.bonds.values())

    @property
    def topology(self) -> Topology:
        """The kind of graph that `network` has if its bonds of size 1 are ignored.

        It is `"train"`, `"tree"`, `"ring"`, `"graph"` for other loops, or `"hypergraph"`.
        """
        return classify_topology(self.network)

    @property
    def collapsed_to(self) -> Topology | None:
        """`"train"`, `"tree"` or `"ring"` if `network` has loops that it does not use, else None.

        A ring with a bond of size 1 is a train, so it is no evidence in favour of rings.
        """
        topology = self.topology
        is_collapsed = topology in LOOP_COUNTS and count_loops(self.network) > LOOP_COUNTS[topology]
        return topology if is_collapsed else None


class Comparison(Mapping[str, Trial]):
    """The result of `compare`: trials by name, best first. It prints as a table.

    The best has the fewest parameters or, under `max_parameters`, the least error.

    Parameters
    ----------
    trials : list of Trial
        The trials, in any order.
    entries : int
        The number of entries of the dense array.
    rtol : float, optional
        The bound on the error under which the trials ran.
    max_parameters : int, optional
        The bound on the size under which they ran.

    Attributes
    ----------
    entries, rtol, max_parameters
        The arguments of the same names.
    """

    def __init__(
        self,
        trials: list[Trial],
        entries: int,
        rtol: float | None = None,
        max_parameters: int | None = None,
    ) -> None:
        # A collapsed ring comes after the train of its size, whatever their rounding errors.
        ordered = sorted(trials, key=lambda x: (x.parameters, bool(x.collapsed_to), x.error))
        if max_parameters is not None:
            goal = Goal(rtol or 0.0, max_parameters)
            ordered.sort(key=lambda trial: goal.build_sort_key(trial.parameters, trial.error))
        self._trials = {trial.name: trial for trial in ordered}
        self.entries = entries
        self.rtol = rtol
        self.max_parameters = max_parameters

    def __getitem__(self, name: str) -> Trial:
        return self._trials[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._trials)

    def __len__(self) -> int:
        return len(self._trials)

    def __repr__(self) -> str:
        return _format_text(self._format_rows())

    def _repr_html_(self) -> str:
        return _format_html(self._format_rows())

    def _format_rows(self) -> list[list[str]]:
        return [HEADER, *[_format_trial(trial, self.entries) for trial in self.values()]]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each trial's error against its parameter count.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with a legend of the candidates.
        """
        points = {name: (trial.parameters, trial.error) for name, trial in self.items()}
        return plot_points(points, "parameters", "relative error", ax)


class ComparisonSeries(Mapping[str, tuple[Trial, ...]]):
    """The result of `compare` for several limits: by name, a trial for each limit, in their order.

    It prints as a table, which is grouped by limit.

    Parameters
    ----------
    comparisons : list of Comparison
        One or more comparisons of the same candidates.
    limit_name : {"rtol", "max_parameters"}
        The attribute in which they differ.

    Attributes
    ----------
    comparisons : tuple of Comparison
        The comparison at each limit.
    limit_name : str
        The argument of the same name.
    """

    def __init__(self, comparisons: list[Comparison], limit_name: str) -> None:
        self.comparisons = tuple(comparisons)
        self.limit_name = limit_name

    def __getitem__(self, name: str) -> tuple[Trial, ...]:
        return tuple(comparison[name] for comparison in self.comparisons)

    def __iter__(self) -> Iterator[str]:
        return iter(self.comparisons[0])

    def __len__(self) -> int:
        return len(self.comparisons[0])

    def __repr__(self) -> str:
        return _format_text(self._format_rows())

    def _repr_html_(self) -> str:
        return _format_html(self._format_rows())

    def _format_rows(self) -> list[list[str]]:
        spec = "g" if self.limit_name == "rtol" else ","
        rows = [[self.limit_name, *HEADER]]
        for comparison in self.comparisons:
            limit = format(getattr(comparison, self.limit_name), spec)
            rows += [[limit, *_format_trial(x, comparison.entries)] for x in comparison.values()]
        return rows

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot one curve of the error against the parameter count for each candidate.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with a legend of the candidates.
        """
        curves = {
            name: sorted((trial.parameters, trial.error) for trial in trials)
            for name, trials in self.items()
        }
        return plot_size_curves(curves, ax)


def _format_trial(trial: Trial, entries: int) -> list[str]:
    return [
        trial.name,
        f"{trial.parameters:,}",
        f"{trial.parameters / entries:.1%}",
        str(max(trial.ranks, default=1)),
        f"{trial.error:#.3g}",
        f"{trial.seconds:.2f} s",
        f"collapsed to a {trial.topology}" if trial.collapsed_to else trial.topology,
        format_list(trial.ranks, MAX_PRINTED_RANKS),
    ]


def _format_text(rows: list[list[str]]) -> str:
    return format_text_table(rows, [rows[0].index(title) for title in TEXT_COLUMNS])


def _format_html(rows: list[list[str]]) -> str:
    lines = [_format_html_row(rows[0], "th"), *[_format_html_row(row, "td") for row in rows[1:]]]
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def _format_html_row(cells: list[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
