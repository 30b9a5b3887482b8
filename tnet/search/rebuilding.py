"""Giving a tree any other tree as its graph, with no dense tensor."""

from collections.abc import Iterator, Sequence

from tnet.graph.names import make_unique_name
from tnet.graph.structure import Structure
from tnet.rounding.reconnection import TreeEditor


def iterate_rebuild(editor: TreeEditor, target: Structure) -> Iterator[None]:
    """Reconnect `editor` to the graph of `target`, and yield after each step.

    `target` lists children before parents, each with the bond to its parent last. For each of its
    nodes, the axes are moved onto one node and split off. The names and labels are not kept.
    """
    labels = {label: label for label in target.outputs}
    *children, root = target.nodes.values()
    for spec in children:
        axes = [labels[label] for label in spec.labels[:-1]]
        yield from _gather_axes(editor, axes)
        labels[spec.labels[-1]] = split_off_node(editor, axes)
    axes = [labels[label] for label in root.labels]
    yield from _gather_axes(editor, axes)


def split_off_node(editor: TreeEditor, labels: Sequence[str]) -> str:
    """Move `labels` from the centre to a new node, and return the label of the new bond."""
    builder = editor.builder
    bond = make_unique_name(f"~{len(builder.incidence)}", builder.incidence)
    editor.split_center(labels, make_unique_name(bond, builder.nodes), bond)
    return bond


def _gather_axes(editor: TreeEditor, axes: list[str]) -> Iterator[None]:
    """Move `axes` onto the centre: the smaller ones travel to the largest, one bond a step."""
    builder = editor.builder
    gathered, *others = sorted(axes, key=builder.get_size, reverse=True)
    for label in others:
        editor.move_center(_find_holder(editor, label))
        for neighbor in editor.find_path(_find_holder(editor, gathered))[1:]:
            kept = [label, editor.get_center_bond(neighbor)]
            rest = [k for k in builder.nodes[editor.center].labels if k not in kept]
            if len(rest) > 1:
                split_off_node(editor, rest)
            editor.merge_neighbor(neighbor)
            yield None
    editor.move_center(_find_holder(editor, gathered))


def _find_holder(editor: TreeEditor, label: str) -> str:
    """Return the node of `label` that is nearer to the centre."""
    builder = editor.builder
    return next(name for name in builder.incidence[label] if builder.nodes[name].isometry != label)
