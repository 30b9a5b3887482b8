"""Diagrams of a sequence of networks, of a sweep and of a contraction."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Unpack

from matplotlib.figure import Figure

from tnet.backend.namespaces import Array
from tnet.contraction.planning import Plan, plan
from tnet.diagram import palette
from tnet.diagram.compose import Style
from tnet.diagram.frames import Frame, draw_frames, write_gif
from tnet.diagram.graph import read_diagram_graph
from tnet.diagram.layout import compute_layout, update_layout
from tnet.errors import ArgumentError, ArgumentTypeError
from tnet.formatting import format_count
from tnet.graph.names import check_name
from tnet.graph.network import Network, require_network
from tnet.graph.structure import Structure
from tnet.sweeping.driver import sweep
from tnet.sweeping.steps import Step

MAX_FRAMES = 120
"""A longer plan or sweep is shown at evenly spaced steps, which bounds the time to render it."""

OPERAND_COLORS = (palette.CENTER, palette.SERIES[0])
"""The nodes of the first and of the second operand of a contraction step."""


def draw_steps(
    steps: Iterable[Network | Structure],
    titles: Sequence[str] | None = None,
    columns: int | None = None,
    **style: Unpack[Style],
) -> Figure:
    """Draw a sequence of networks or structures side by side.

    Nodes keep their positions from one step to the next. Unless `highlight` is given, each panel
    highlights the edges that are new or resized, and the nodes that are new or have a new array. A
    structure has no arrays, so there a node is highlighted if its labels change.

    Parameters
    ----------
    steps : iterable of Network or Structure
        One or more steps.
    titles : sequence of str, optional
        The title of each step, which is shown as typed.
    columns : int, optional
        The number of panels in a row. By default, as many as fit the figure.
    **style
        The options of `Style`. A node or label that they refer to must occur in at least one step.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, with one axes for each step.

    Raises
    ------
    ArgumentError
        If `steps` is empty, `titles` has another length, or an option is invalid.
    UnknownNameError
        If an option refers to a node or label that no step has.

    Examples
    --------
    >>> import tnet
    >>> net = tnet.random(tnet.patterns.chain(3), 2, rank=2)
    >>> len(draw_steps([net, tnet.qr(net, "r0", "G1")], titles=["before", "after"]).axes)
    2
    """
    return draw_frames(_build_frames(steps, titles, style), columns)


def animate(
    steps: Iterable[Network | Structure],
    path: str | os.PathLike[str],
    titles: Sequence[str] | None = None,
    seconds: float = 0.8,
    **style: Unpack[Style],
) -> None:
    """Write the panels of `draw_steps` to a GIF file.

    Parameters
    ----------
    steps : iterable of Network or Structure
        One or more steps, each of which becomes a frame.
    path : str or path-like
        The file to write, whose name must end in `.gif`.
    titles : sequence of str, optional
        The title of each step, which is shown as typed.
    seconds : float, default 0.8
        The duration of each frame.
    **style
        The options of `Style`. A node or label that they refer to must occur in at least one step.

    Raises
    ------
    ArgumentError
        If `steps` is empty, `titles` has another length, `path` has another suffix, `seconds` is
        negative, or an option is invalid.
    UnknownNameError
        If an option refers to a node or label that no step has.

    Examples
    --------
    >>> import os, tempfile, tnet
    >>> net = tnet.random(tnet.patterns.chain(2), 2, rank=2)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     animate([net, tnet.merge(net, "G0", "G1")], f"{directory}/merge.gif")
    ...     os.listdir(directory)
    ['merge.gif']
    """
    write_gif(_build_frames(steps, titles, style), path, seconds)


def animate_sweep(
    net: Network,
    path: str | os.PathLike[str],
    update: Callable[[Step], Array] | None = None,
    seconds: float = 0.6,
    **options: Any,
) -> Network:
    """Run `sweep`, and write its steps to a GIF file.

    Each frame highlights the nodes under update. Of more than 120 steps, evenly spaced ones are
    shown.

    Parameters
    ----------
    net : Network
        The starting point.
    path : str or path-like
        The file to write, whose name must end in `.gif`.
    update : callable, optional
        From a `Step` to its new array. By default the array is unchanged, which shows the schedule.
    seconds : float, default 0.6
        The duration of each frame.
    **options
        The other parameters of `sweep`.

    Returns
    -------
    Network
        The result of `sweep(net, update, **options)`.

    Raises
    ------
    ArgumentError
        If `path` has another suffix, `seconds` is negative, or `sweep` rejects an argument.

    Examples
    --------
    >>> import tempfile, tnet
    >>> net = tnet.random(tnet.patterns.chain(2), 2, rank=2)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     animate_sweep(net, f"{directory}/sweep.gif", max_rank=1).bonds
    {'r0': 1}
    """
    positions = compute_layout(read_diagram_graph(require_network(net)))
    frames: list[Frame] = []
    step_count = 0
    stride = 1

    def record_step(step: Step) -> Array:
        nonlocal step_count, stride
        # The number of steps is not known in advance, so a full list of frames is halved.
        if step_count == stride * MAX_FRAMES:
            del frames[1::2]
            stride *= 2
        if step_count % stride == 0:
            title = f"step {step_count + 1}: {' and '.join(step.nodes)}"
            style: Style = {"highlight": _list_updated_names(step)}
            frames.append(Frame(read_diagram_graph(step.network), positions, title, style))
        step_count += 1
        return step.array if update is None else update(step)

    result = sweep(net, record_step, **options)
    frames.append(Frame(read_diagram_graph(result), positions, "done", {}))
    write_gif(frames, path, seconds)
    return result


def animate_plan(
    net: Network | Structure,
    path: str | os.PathLike[str],
    optimize: Any = "auto",
    seconds: float = 0.6,
) -> None:
    """Plan a contraction, and write its steps to a GIF file. Nothing is contracted.

    Each frame colours the two operands of a step. Of more than 120 steps, evenly spaced ones are
    shown.

    Parameters
    ----------
    net : Network or Structure
        What to plan. A structure must have integer sizes.
    path : str or path-like
        The file to write, whose name must end in `.gif`.
    optimize : str, Plan or path optimizer, default "auto"
        The planner, as in `plan`.
    seconds : float, default 0.6
        The duration of each frame.

    Raises
    ------
    ArgumentError
        If `path` has another suffix, `seconds` is negative, or `optimize` is invalid.
    StructureError
        If a size of a structure is symbolic or unknown.

    Examples
    --------
    >>> import os, tempfile, tnet
    >>> net = tnet.random(tnet.patterns.chain(2), 2, rank=2)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     animate_plan(net, f"{directory}/plan.gif")
    ...     os.listdir(directory)
    ['plan.gif']
    """
    contraction_plan = plan(net, optimize)
    diagram = read_diagram_graph(net)._replace(isometries={}, center=None)
    positions = compute_layout(diagram)
    frames = [Frame(diagram, positions, f"cost {format_count(contraction_plan.cost)}", {})]
    node_count = len(diagram.structure.nodes)
    costs = contraction_plan.step_costs
    for k in range(0, len(costs), math.ceil(node_count / MAX_FRAMES)):
        title = f"step {k + 1} of {len(costs)}: cost {format_count(costs[k])}"
        style = _build_plan_style(contraction_plan, k, diagram.structure)
        frames.append(Frame(diagram, positions, title, style))
    write_gif(frames, path, seconds)


def _list_updated_names(step: Step) -> list[str]:
    """Return the nodes under update, and the bond between them if there are two."""
    bond = step.move.bond
    return [*step.nodes] if bond is None or len(step.nodes) == 1 else [*step.nodes, bond]


def _build_plan_style(contraction_plan: Plan, step_index: int, structure: Structure) -> Style:
    """Colour a step's two operands and their shared labels. Nodes of earlier steps are grey."""
    path = contraction_plan.path
    names = list(structure.nodes)
    colors = {
        names[operand]: palette.ISOMETRY
        for operands in path[:step_index]
        for operand in operands
        if operand < len(names)
    }
    operand_labels = []
    for operand, color in zip(path[step_index], OPERAND_COLORS):
        group = contraction_plan.group(operand)
        colors |= dict.fromkeys(group, color)
        operand_labels.append({label for name in group for label in structure.nodes[name].labels})
    shared_labels = set.intersection(*operand_labels)
    return {
        "node_style": {name: {"color": color} for name, color in colors.items()},
        "edge_style": {label: {"color": palette.HIGHLIGHT} for label in shared_labels},
    }


def _build_frames(
    steps: Iterable[Network | Structure], titles: Sequence[str] | None, style: Style
) -> list[Frame]:
    subjects = _read_steps(steps)
    if titles is not None and (isinstance(titles, str) or len(titles) != len(subjects)):
        raise ArgumentError(
            f"titles must be a list of one title for each of {len(subjects)} steps, not {titles!r}."
        )
    all_names = dict.fromkeys(name for subject in subjects for name in _list_names(subject))
    frames: list[Frame] = []
    for k, subject in enumerate(subjects):
        diagram = read_diagram_graph(subject)
        frame_style = _restrict_style(style, set(_list_names(subject)), all_names)
        if frames:
            positions = update_layout(diagram, frames[-1].diagram, frames[-1].positions)
            frame_style.setdefault("highlight", _list_changes(subjects[k - 1], subject))
        else:
            positions = compute_layout(diagram)
        title = "" if titles is None else str(titles[k])
        frames.append(Frame(diagram, positions, title, frame_style))
    return frames


def _read_steps(steps: Any) -> list[Network | Structure]:
    if not isinstance(steps, Iterable):
        raise ArgumentTypeError(
            f"steps must be a list of networks or structures, not a {type(steps).__name__}."
        )
    subjects = [step if isinstance(step, Structure) else require_network(step) for step in steps]
    if not subjects:
        raise ArgumentTypeError("steps must have at least one network or structure, but is empty.")
    return subjects


def _get_structure(subject: Network | Structure) -> Structure:
    return subject if isinstance(subject, Structure) else subject.structure


def _list_names(subject: Network | Structure) -> list[str]:
    """Return the node names and the labels."""
    structure = _get_structure(subject)
    return [*structure.nodes, *structure.sizes]


def _restrict_style(style: Style, names: set[str], all_names: Collection[str]) -> Style:
    """Return a user's `style` for one step, without the nodes and labels of the other steps."""
    restricted: Any = dict(style)
    for option in restricted.keys() & {"highlight", "node_style", "edge_style"}:
        value = restricted[option]
        keys = value.split() if isinstance(value, str) else value
        present = [key for key in keys if check_name(key, all_names, "node or label") in names]
        restricted[option] = present if option == "highlight" else {k: value[k] for k in present}
    result: Style = restricted
    return result


def _list_changes(before: Network | Structure, after: Network | Structure) -> list[str]:
    """Return the nodes that are new or changed, and the labels that are new or have a new size."""
    old_sizes = _get_structure(before).sizes
    labels = [
        label
        for label, size in _get_structure(after).sizes.items()
        if label not in old_sizes or size != old_sizes[label]
    ]
    return [name for name in after.nodes if _is_node_changed(name, before, after)] + labels


def _is_node_changed(name: str, before: Network | Structure, after: Network | Structure) -> bool:
    if name not in before.nodes:
        return True
    if isinstance(before, Network) and isinstance(after, Network):
        return after.nodes[name].array is not before.nodes[name].array
    return after.nodes[name].labels != before.nodes[name].labels
