"""The result of a search, and the networks through which it passed."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, overload

import numpy as np
lazy from matplotlib.axes import Axes

from tnet.errors import ArgumentError
from tnet.formatting import format_text_table
from tnet.graph.network import Network
from tnet.validation import check_integer
lazy from tnet.diagram.frames import Animation, render_gif, write_gif
lazy from tnet.diagram.histories import build_history_frames
lazy from tnet.diagram.plots import plot_path

MAX_PRINTED_RECORDS = 10
"""A longer history prints evenly spaced records, so that a result fits on a screen."""


class SearchRecord(NamedTuple):
    """A network that was the best of its search when it was found.

    Attributes
    ----------
    seconds : float
        The wall time since the search began.
    parameters : int
        The number of entries that `network` stores.
    error : float
        The relative error of `network`.
    network : Network
        The node of mode k is `Gk`, and nodes without a mode are `B0`, `B1`, …. Bonds of size 1 are
        absent. A bond may have another label in the next record.
    """

    seconds: float
    parameters: int
    error: float
    network: Network


class SearchHistory(Sequence[SearchRecord]):
    """The records at which the best network of a search improved, oldest first.

    It is an immutable sequence, and prints as a table.

    Parameters
    ----------
    records : iterable of SearchRecord
        The records, oldest first.
    """

    def __init__(self, records: Iterable[SearchRecord] = ()) -> None:
        self._records = tuple(records)

    @overload
    def __getitem__(self, index: int) -> SearchRecord: ...

    @overload
    def __getitem__(self, index: slice) -> SearchHistory: ...

    def __getitem__(self, index: int | slice) -> SearchRecord | SearchHistory:
        if isinstance(index, slice):
            return SearchHistory(self._records[index])
        return self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        rows = [["record", "time", "parameters", "error", "nodes", "bonds", "max rank"]]
        for index in _select_indices(len(self), MAX_PRINTED_RECORDS):
            seconds, parameters, error, net = self[index]
            counts = [len(net.nodes), len(net.bonds), max(net.bonds.values(), default=1)]
            cells = [f"{seconds:.2f} s", f"{parameters:,}", f"{error:#.3g}", *map(str, counts)]
            rows.append([str(index), *cells])
        title = f"SearchHistory of {len(self):,} record{'s' * (len(self) != 1)}"
        return f"{title}\n{format_text_table(rows)}" if self else title

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the path of the search, as each record's error against its parameter count.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with a line through all records, and the first and the last annotated.

        Raises
        ------
        ArgumentError
            If the history is empty.

        Examples
        --------
        >>> import tnet
        >>> net = tnet.random(tnet.patterns.chain(3), 4, rank=2)
        >>> history = SearchHistory([SearchRecord(0.5, net.n_parameters, 0.25, net)])
        >>> history.plot().lines[0].get_xydata().tolist()
        [[32.0, 0.25]]
        """
        self._require_records()
        ends = {"first": self[0], "best": self[-1]} if len(self) > 1 else {"best": self[-1]}
        texts = [f"{name}: {_format_record(record)}" for name, record in ends.items()]
        points = [(record.parameters, record.error) for record in self]
        return plot_path(points, texts, ax)

    def animate(
        self, path: str | os.PathLike[str] | None = None, seconds: float = 0.4, max_frames: int = 30
    ) -> Animation:
        """Animate the graph as it changes, with the parameter count and the error as a caption.

        The nodes with modes stay on a circle, in an order that suits the last graph. A larger bond
        is wider, and one that is new or has a new size is coloured.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write, whose name must end in `.gif`.
        seconds : float, default 0.4
            The duration of each frame. The last is shown for longer.
        max_frames : int, default 30
            The most records to show, which is at least 2. They are evenly spaced, and include the
            first and the last.

        Returns
        -------
        Animation
            A GIF image that a notebook displays. Its `data` attribute holds the bytes.

        Raises
        ------
        ArgumentError
            If the history is empty, `path` has another suffix, `seconds` is negative, or
            `max_frames` is below 2.

        Examples
        --------
        >>> import tnet
        >>> net = tnet.random(tnet.patterns.chain(3), 4, rank=2)
        >>> SearchHistory([SearchRecord(0.5, net.n_parameters, 0.25, net)]).animate().data[:3]
        b'GIF'
        """
        self._require_records()
        frame_count = check_integer(max_frames, "max_frames", minimum=2)
        records = [self[index] for index in _select_indices(len(self), frame_count)]
        titles = list(map(_format_record, records))
        frames = build_history_frames([record.network for record in records], titles)
        return render_gif(frames, seconds) if path is None else write_gif(frames, path, seconds)

    def _require_records(self) -> None:
        if not self:
            raise ArgumentError("This SearchHistory has 0 records, so there is nothing to show.")


class SearchResult(NamedTuple):
    """The result of `search_topology`.

    Attributes
    ----------
    network : Network
        The best network that was found.
    error : float
        Its true relative error.
    history : SearchHistory
        The networks that were the best in turn.
    interrupted : bool
        Whether Ctrl-C ended the search.
    """

    network: Network
    error: float
    history: SearchHistory
    interrupted: bool


def _select_indices(count: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices below `count`, with the first and the last."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, max_count))]


def _format_record(record: SearchRecord) -> str:
    return f"{record.parameters:,} parameters, error {record.error:#.3g}"
