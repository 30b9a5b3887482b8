"""Matching the nodes and labels of two graphs whose outputs correspond by position."""

from collections.abc import Hashable

from tnet.errors import StructureError
from tnet.formatting import format_list
from tnet.graph.network import Network, require_network
from tnet.graph.structure import Structure, remove_labels
from tnet.graph.topology import LabelledGraph


def match_graphs(
    source: LabelledGraph, target: LabelledGraph
) -> tuple[dict[str, str], dict[str, str]] | None:
    """Return the names and labels of `target` by those of `source`; None if the graphs differ."""
    if len(source.nodes) != len(target.nodes):
        return None
    names = dict(zip(*_sort_by_color([source, target])))
    labels = dict(zip(source.outputs, target.outputs))
    # Labels correspond if they join corresponding nodes; parallel ones are paired in order.
    unmatched: dict[Hashable, list[str]] = {}
    target_outputs = set(target.outputs)
    for label, ends in reversed(target.incidence.items()):
        if label not in target_outputs:
            unmatched.setdefault(tuple(sorted(ends)), []).append(label)
    for label, ends in source.incidence.items():
        if label not in labels:
            if not (candidates := unmatched.get(tuple(sorted(names[end] for end in ends)))):
                return None
            labels[label] = candidates.pop()
    for name, node in source.nodes.items():
        if sorted(map(labels.__getitem__, node.labels)) != sorted(target.nodes[names[name]].labels):
            return None
    return names, labels


def assign_nodes(source: Structure, target: Structure) -> dict[str, str]:
    """Return, for each node of `source`, a node of `target` at or near the same outputs.

    Outputs of `source` beyond those of `target`, such as an operator's columns, are ignored.
    """
    pairs = [
        (source.incidence[own][0], target.incidence[other][0])
        for own, other in zip(source.outputs, target.outputs)
    ]
    owners = dict(reversed(pairs))
    if len(owners) < len(source.nodes):
        extra_outputs = source.outputs[len(target.outputs) :]
        if matching := match_graphs(remove_labels(source, extra_outputs), target):
            return matching[0]
    queue = list(owners)
    for name in queue:
        for label in source.nodes[name].labels:
            for other in source.incidence[label]:
                if other not in owners:
                    owners[other] = owners[name]
                    queue.append(other)
    return dict.fromkeys(source.nodes, next(iter(target.nodes))) | owners


def _sort_by_color(graphs: list[LabelledGraph]) -> list[list[str]]:
    """Return the nodes of each graph, sorted by colour refinement from the outputs."""
    colors: dict[tuple[int, str], Hashable] = {}
    neighbors: dict[tuple[int, str], list[tuple[int, str]]] = {}
    for k, graph in enumerate(graphs):
        output_indices = {label: index for index, label in enumerate(graph.outputs)}
        for name, node in graph.nodes.items():
            colors[k, name] = tuple(sorted(output_indices.get(x, -1) for x in node.labels))
            edges = [graph.incidence[label] for label in node.labels]
            neighbors[k, name] = [(k, end) for ends in edges if len(ends) == 2 for end in ends]
    color_count = 0
    while True:
        numbers = {color: index for index, color in enumerate(dict.fromkeys(colors.values()))}
        codes = {key: numbers[color] for key, color in colors.items()}
        if len(numbers) == color_count or len(graphs) * len(numbers) >= len(codes):
            break
        color_count = len(numbers)
        colors = {
            key: (codes[key], *sorted(map(codes.__getitem__, neighbors[key]))) for key in codes
        }
    order = sorted(codes, key=codes.__getitem__)
    return [[name for index, name in order if index == k] for k in range(len(graphs))]


def require_same_outputs(first: Network, second: Network) -> None:
    """Raise `StructureError` unless the outputs of two networks match by position."""
    if require_network(first).shape != require_network(second).shape:
        raise StructureError(
            f"The shapes ({format_list(first.shape)}) and ({format_list(second.shape)}) differ."
        )
    if first.outputs == second.outputs:
        return
    indices = {label: k for k, label in enumerate(first.outputs)}
    for k, label in enumerate(second.outputs):
        if indices.get(label, k) != k:
            raise StructureError(
                f"Label {label!r} is output {indices[label]} of one network but output {k} of the "
                "other. Outputs are matched by position: reorder them with with_outputs(), or "
                "rename them."
            )
