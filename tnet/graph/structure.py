"""A network without its arrays."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from tnet.errors import ArgumentError, ArgumentTypeError, StructureError
from tnet.formatting import format_list
from tnet.graph.names import Labels, NameMapping, check_name, read_labels, read_name, read_outputs
from tnet.graph.node import Position, read_position
from tnet.graph.paths import order_bonds
from tnet.graph.topology import Incidence, LabelledGraph, build_incidence_map
from tnet.validation import is_integer
lazy from tnet.diagram.render import to_svg

type Size = int | str | None
"""An integer, a symbol such as "R", or None for an unknown size."""

MAX_PRINTED_NODES = 12
"""The `repr` of a larger network lists only its first five and last two nodes."""

MAX_DISPLAYED_NODES = 1000
"""A notebook shows a larger network as text, since its layout would take seconds."""


class NodeSpec(NamedTuple):
    """A node of a `Structure`: the label of each axis, and its position in a drawing."""

    labels: tuple[str, ...]
    pos: Position | None = None


class _OutputTuple(tuple[str, ...]):
    """A tuple with membership tests in constant time, which graph queries make for each label."""

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(self)

    def __contains__(self, label: object) -> bool:
        return label in self._members


class Structure(LabelledGraph):
    """The nodes, labels, sizes, outputs and positions of a network, without arrays.

    A structure is immutable and hashable. `plan`, `random`, `draw` and `to_tikz` accept one, and
    `net.structure` is that of a network.

    Parameters
    ----------
    nodes : mapping of str to labels
        The labels of each node, as a sequence or as one string that is split on spaces. They mean
        what they mean in `Network`.
    sizes : mapping of str to int, str or None, optional
        By label: an integer, or a symbol such as `"R"`. Any other label has an unknown size.
    outputs : labels, optional
        The axes of the value. By default, the labels that occur once, in order.
    positions : mapping of str to (float, float), optional
        The positions of some nodes in a drawing.

    Attributes
    ----------
    nodes : mapping
        By name, each node's `labels` and `pos`.
    sizes : mapping of str to int, str or None
        The size of every label.
    outputs : tuple of str
        The labels of the value's axes.

    Raises
    ------
    StructureError
        If there is no node, an output is repeated, or a name is unknown.
    ArgumentError
        If a size is neither a positive integer, a symbol nor None.

    Examples
    --------
    >>> structure = Structure({"U": "i r", "V": "r j"}, sizes={"i": 4, "r": "R"})
    >>> structure
    Structure of 2 nodes
      outputs  i:4, j:?
      U        i:4, r:R
      V        r:R, j:?
    >>> structure.with_sizes({"R": 2, "j": 5}).n_parameters
    18
    """

    nodes: NameMapping[NodeSpec]
    outputs: tuple[str, ...]
    sizes: NameMapping[Size]
    _origin: Structure | None = None

    def __init__(
        self,
        nodes: Mapping[str, Labels],
        sizes: Mapping[str, Size] | None = None,
        outputs: Labels | None = None,
        positions: Mapping[str, Position | None] | None = None,
    ) -> None:
        specs = _read_specs(nodes, positions)
        incidence = build_incidence_map(specs)
        if outputs is None:
            outputs = [label for label, names in incidence.items() if len(names) == 1]
        all_sizes = dict.fromkeys(incidence) | _read_sizes(sizes, incidence, "label")
        self._initialize_fields(specs, read_outputs(outputs, incidence), all_sizes, incidence)

    def _initialize_fields(
        self,
        nodes: dict[str, NodeSpec],
        outputs: tuple[str, ...],
        sizes: dict[str, Size],
        incidence: Incidence,
    ) -> None:
        vars(self).update(
            nodes=NameMapping(nodes, "node"),
            outputs=_OutputTuple(outputs),
            sizes=NameMapping(sizes, "label"),
            incidence=incidence,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Structure is immutable, so {name} cannot be set.")

    @property
    def positions(self) -> dict[str, Position]:
        """The position of each node that has one."""
        return {name: node.pos for name, node in self.nodes.items() if node.pos is not None}

    @property
    def shape(self) -> tuple[Size, ...]:
        """The sizes of the outputs."""
        return tuple(map(self.sizes.__getitem__, self.outputs))

    @property
    def bonds(self) -> dict[str, Size]:
        """The size of each summed label. Along a train or a ring they come in order."""
        return {label: self.sizes[label] for label in self._bond_order}

    @cached_property
    def _bond_order(self) -> list[str]:
        return order_bonds(self)

    @property
    def n_parameters(self) -> int:
        """The number of entries that a network of this structure stores. Sizes must be integers."""
        return sum(map(math.prod, compute_node_shapes(self, "n_parameters").values()))

    def with_sizes(self, sizes: Mapping[str, Size]) -> Structure:
        """Return the structure with other sizes.

        Parameters
        ----------
        sizes : mapping of str to int, str or None
            New sizes by label or by symbol. A symbol's size goes to every label that has that
            symbol, except those that `sizes` names too.

        Returns
        -------
        Structure
            The same graph, with all other sizes unchanged.

        Raises
        ------
        UnknownNameError
            If a key is neither a label nor a symbol.
        """
        symbols = {size: None for size in self.sizes.values() if isinstance(size, str)}
        changes = _read_sizes(sizes, {**self.sizes, **symbols}, "label or symbol")
        new_sizes = {
            label: changes.get(label, changes.get(size, size) if isinstance(size, str) else size)
            for label, size in self.sizes.items()
        }
        bond_order = vars(self).get("_bond_order")
        nodes = self.nodes.copy()
        return assemble_structure(nodes, self.outputs, new_sizes, bond_order, None, self._origin)

    def _build_key(self) -> tuple[object, ...]:
        return tuple(self.nodes.items()), self.outputs, frozenset(self.sizes.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._build_key() == other._build_key()

    def __hash__(self) -> int:
        return hash(self._build_key())

    def _repr_svg_(self) -> str | None:
        return to_svg(self) if len(self.nodes) <= MAX_DISPLAYED_NODES else None

    def __repr__(self) -> str:
        count = len(self.nodes)
        return f"Structure of {count:,} node{'s' * (count > 1)}\n{format_node_table(self)}"


def assemble_structure(
    nodes: dict[str, NodeSpec],
    outputs: Iterable[str],
    sizes: Mapping[str, Size] | None = None,
    bond_order: Iterable[str] | None = None,
    incidence: Incidence | None = None,
    origin: Structure | None = None,
) -> Structure:
    """Return a structure that takes over consistent `nodes`, with no validation.

    `sizes` may lack labels and may have others. `bond_order` overrides the order of `bonds`.
    `origin` is the result of `get_structure_origin`.
    """
    structure = Structure.__new__(Structure)
    incidence = incidence or build_incidence_map(nodes)
    all_sizes = dict(zip(incidence, map((sizes or {}).get, incidence)))
    structure._initialize_fields(nodes, tuple(outputs), all_sizes, incidence)
    if bond_order is not None:
        vars(structure)["_bond_order"] = list(bond_order)
    vars(structure)["_origin"] = origin
    return structure


def get_structure_origin(structure: Structure) -> Structure | None:
    """Return the structure before the first merge or split. Only layouts depend on it."""
    return structure._origin


def remove_labels(structure: Structure, labels: Iterable[str]) -> Structure:
    """Return `structure` without the axes that have these labels."""
    removed = set(labels)
    nodes = {
        name: NodeSpec(tuple([label for label in node.labels if label not in removed]), node.pos)
        for name, node in structure.nodes.items()
    }
    outputs = [label for label in structure.outputs if label not in removed]
    return assemble_structure(nodes, outputs, structure.sizes.copy())


def compute_node_shapes(
    structure: Structure, caller_name: str, overrides: Mapping[str, int] | None = None
) -> dict[str, tuple[int, ...]]:
    """Return the shape of each node, or raise `StructureError` if a size is not an integer."""
    sizes = {label: size for label, size in structure.sizes.items() if isinstance(size, int)}
    sizes.update(overrides or {})
    if missing := [label for label in structure.sizes if label not in sizes]:
        raise StructureError(
            f"{caller_name} needs integer sizes, but these labels have none: "
            f"{_format_axes(structure, missing)}. Set them with structure.with_sizes()."
        )
    get_size = sizes.__getitem__
    return {name: tuple(map(get_size, node.labels)) for name, node in structure.nodes.items()}


def format_node_table(structure: Structure) -> str:
    """Return a row for the outputs and one for each node, with the middle of a long list elided."""
    names = list(structure.nodes)
    is_elided = len(names) > MAX_PRINTED_NODES
    shown = names[:5] + names[-2:] if is_elided else names
    rows = [("outputs", _format_axes(structure, structure.outputs))]
    rows += [(name, _format_axes(structure, structure.nodes[name].labels)) for name in shown]
    if is_elided:
        text = f"{len(names) - len(shown):,} more"
        if ranks := [size for size in structure.bonds.values() if isinstance(size, int)]:
            text += f"; the largest bond has size {max(ranks)}"
        rows.insert(-2, ("…", text))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:<{width}}  {text}" for name, text in rows)


def _format_axes(structure: Structure, labels: Iterable[str]) -> str:
    return format_list(f"{label}:{structure.sizes[label] or '?'}" for label in labels) or "none"


def _read_specs(nodes: Any, positions: Any) -> dict[str, NodeSpec]:
    if not isinstance(nodes, Mapping):
        raise ArgumentTypeError(
            f"nodes must be a mapping such as {{'A': 'i j'}}, not a {type(nodes).__name__}."
        )
    specs = {read_name(name): NodeSpec(read_labels(labels)) for name, labels in nodes.items()}
    if not specs or len(specs) < len(nodes):
        raise StructureError("A structure needs at least one node, and names that differ as text.")
    for key, pos in _read_mapping(positions, "positions").items():
        name = check_name(key, specs, "node")
        specs[name] = NodeSpec(specs[name].labels, read_position(name, pos))
    return specs


def _read_sizes(sizes: Any, names: Mapping[str, Any], kind: str) -> dict[str, Size]:
    result: dict[str, Size] = {}
    for key, size in _read_mapping(sizes, "sizes").items():
        is_number = is_integer(size)
        is_symbol = isinstance(size, str) and bool(size.strip())
        if not (size is None or is_symbol or (is_number and size >= 1)):
            raise (ArgumentError if is_number else ArgumentTypeError)(
                f"sizes[{key!r}] must be an integer of at least 1, a symbol such as 'R', or None, "
                f"not {size!r}."
            )
        result[check_name(key, names, kind)] = int(size) if is_number else size and str(size)
    return result


def _read_mapping(value: Any, parameter_name: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping | None):
        raise ArgumentTypeError(
            f"{parameter_name} must be a mapping by name, not a {type(value).__name__}."
        )
    return value or {}
