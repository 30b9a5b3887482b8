"""Validation of a network's nodes: of all at once, or of those that one edit touches."""

from collections.abc import Iterable, Mapping

from tnet.errors import StructureError
from tnet.graph.names import Labels, read_outputs
from tnet.graph.node import Node
from tnet.graph.topology import Incidence
from tnet.linalg.scaled import unify_with_exponents


def validate_nodes(
    nodes: dict[str, Node], outputs: Labels | None, exponent: int
) -> tuple[dict[str, Node], tuple[str, ...], int]:
    """Check all sizes and `outputs`. Return the nodes in one dtype, the outputs and exponent."""
    require_nodes(nodes)
    sizes: dict[str, int] = {}
    shared = set()
    for name, node in nodes.items():
        for label, size in zip(node.labels, node.array.shape):
            if label not in sizes:
                sizes[label] = size
            elif sizes[label] == size:
                shared.add(label)
            else:
                first = next(other for other in nodes if label in nodes[other].labels)
                raise _build_size_error(nodes, label, first, name, size)
    if outputs is None:
        outputs = tuple([label for label in sizes if label not in shared])
    else:
        outputs = read_outputs(outputs, sizes)
    arrays, exponents = unify_with_exponents([node.array for node in nodes.values()])
    for (name, node), array in zip(nodes.items(), arrays):
        if array is not node.array:
            # An isometry in single precision is not one in double precision.
            nodes[name] = node._replace(array=array, isometry=None)
    return nodes, outputs, exponent + sum(exponents)


def require_nodes(nodes: Mapping[str, Node]) -> None:
    """Raise `StructureError` if there is no node."""
    if not nodes:
        raise StructureError("A network needs at least one node.")


def find_output_changes(
    labels: Iterable[str], before: Incidence, after: Incidence
) -> tuple[list[str], list[str]]:
    """Return which of an edit's `labels` can no longer be outputs, and which have become open.

    An output that several axes already shared was kept on purpose, so it stays.
    """
    closed = []
    opened = []
    for label in dict.fromkeys(labels):
        old_degree = len(before.get(label, ()))
        new_degree = len(after.get(label, ()))
        if new_degree == 0 or new_degree > 1 == old_degree:
            closed.append(label)
        elif new_degree == 1 != old_degree:
            opened.append(label)
    return closed, opened


def _build_size_error(
    nodes: Mapping[str, Node], label: str, first: str, second: str, second_size: int
) -> StructureError:
    axis = [*zip(nodes[second].labels, nodes[second].array.shape)].index((label, second_size))
    return StructureError(
        f"Label {label!r} has size {nodes[first].get_size(label)} on node {first!r} (axis "
        f"{nodes[first].labels.index(label)}) but size {second_size} on node {second!r} "
        f"(axis {axis})."
    )
