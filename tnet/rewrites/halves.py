"""The names, labels and positions of the two nodes that `split` makes."""

from collections.abc import Container, Sequence

from tnet.errors import ArgumentError, StructureError
from tnet.formatting import format_list
from tnet.graph.local_edit import LocalEdit
from tnet.graph.names import Labels, check_name, make_unique_name, read_labels, read_name
from tnet.graph.node import Node, Part
from tnet.rewrites.steps import Halves

HALF_OFFSET = 0.3
"""The distance of each half from the split node in a drawing, where neighbours are 1 apart."""


def plan_halves(
    edit: LocalEdit, name: str, left: Labels | None, names: Sequence[str] | None, label: str | None
) -> Halves:
    """Return the halves for the arguments of `split`. Those of a merged node are restored."""
    node = edit.nodes[name]
    rows = _read_row_labels(name, node, left)
    columns = [k for k in node.labels if k not in rows]
    if node.parts is None:
        first, second = _build_default_parts(name, node)
    elif left is None:
        first, second = node.parts
    else:
        first, second = _match_parts(node.parts, rows, columns)
    old_bonds = [k for k in first.labels if k in second.labels and k not in node.labels]
    old_bond = old_bonds[0] if old_bonds else f"{name}_bond"
    bond = make_unique_name(old_bond, edit.used_labels) if label is None else read_name(label)
    if label is not None and bond in edit.used_labels:
        raise StructureError(f"There is a label {bond!r} already.")
    left_name, right_name = _read_names(name, names, [first.name, second.name], edit.used_names)
    return Halves(
        Part(left_name, _restore_axis_order((*rows, bond), first, old_bond, bond), first.pos),
        Part(right_name, _restore_axis_order((bond, *columns), second, old_bond, bond), second.pos),
        bond,
    )


def adapt_halves(halves: Halves, labels: tuple[str, ...]) -> Halves:
    """Return `halves` for a node with `labels`, which has lost traces or gained dummy bonds."""
    left, right, bond = halves
    left_labels = dict.fromkeys([k for k in left.labels if k in labels or k == bond])
    right_labels = dict.fromkeys([k for k in right.labels if k in labels or k == bond])
    dummy_bonds = [k for k in labels if k not in left_labels and k not in right_labels]
    return Halves(
        Part(left.name, tuple(left_labels), left.pos),
        Part(right.name, (*right_labels, *dummy_bonds), right.pos),
        bond,
    )


def _read_row_labels(name: str, node: Node, left: Labels | None) -> list[str]:
    """Return the labels of the first half. Both axes of a trace go to the same half."""
    if left is not None:
        kind = f"label on {name!r} called"
        labels = dict.fromkeys(node.labels)
        selected = dict.fromkeys([check_name(k, labels, kind) for k in read_labels(left or ())])
    elif node.parts is not None:
        selected = dict.fromkeys(node.parts[0].labels)
    else:
        raise ArgumentError(
            f"Say which of {format_list(node.labels)} go to the first half, with left=."
        )
    return [label for label in selected for other in node.labels if other == label]


def _build_default_parts(name: str, node: Node) -> tuple[Part, Part]:
    if node.pos is None:
        return Part(f"{name}_L", (), None), Part(f"{name}_R", (), None)
    x, y = node.pos
    return Part(f"{name}_L", (), (x - HALF_OFFSET, y)), Part(f"{name}_R", (), (x + HALF_OFFSET, y))


def _match_parts(
    parts: tuple[Part, Part], rows: list[str], columns: list[str]
) -> tuple[Part, Part]:
    """Return `parts` in the order in which they share more labels with `rows` and `columns`."""

    def count_matches(left: Part, right: Part) -> int:
        return sum(k in left.labels for k in rows) + sum(k in right.labels for k in columns)

    first, second = parts
    is_swapped = count_matches(second, first) > count_matches(first, second)
    return (second, first) if is_swapped else parts


def _read_names(
    name: str, names: Sequence[str] | None, defaults: list[str], used_names: Container[str]
) -> Sequence[str]:
    """Return the names of the halves of node `name`, of which one may be `name` itself."""
    if names is None:
        names = [x if x == name else make_unique_name(x, used_names) for x in defaults]
        is_free = True
    else:
        names = read_labels(names)
        is_free = all(x == name or x not in used_names for x in names)
    if not is_free or len(names) != 2 or names[0] == names[1]:
        raise StructureError(
            f"names must be two different names that are free, not {format_list(names)}."
        )
    return names


def _restore_axis_order(
    labels: tuple[str, ...], part: Part, old_bond: str, bond: str
) -> tuple[str, ...]:
    """Return `labels` in the order of `part`, if it had the same ones with `old_bond` as `bond`."""
    if labels == part.labels:
        return labels
    old_labels = tuple([bond if label == old_bond else label for label in part.labels])
    return old_labels if sorted(old_labels) == sorted(labels) else labels
