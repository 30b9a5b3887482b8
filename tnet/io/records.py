"""Networks and estimators as JSON records, which refer to their arrays by index.

A JSON object has one key, the tag, which names the type of its value. Decoding constructs only the
types that this module lists. Every tag and field name is part of the file format.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy import networkx as nx

from tnet.backend.namespaces import Array, to_numpy
from tnet.errors import ArgumentTypeError, FileFormatError
from tnet.graph.consistency import validate_nodes
from tnet.graph.network import Network, assemble_network
from tnet.graph.node import read_node
from tnet.io.estimators import build_estimator, extract_fields, is_estimator
from tnet.io.migration import DICTIONARY_TAGS, ESTIMATOR_TYPES, migrate_estimator

type ArrayReader = Callable[[int], Array]
"""From the index in a record to the array."""

NUMERIC_KINDS = "biufc"
"""The dtype kinds that are stored as members of the archive. Other arrays are JSON lists."""

STRING_ARRAY_TAGS = {"U": "texts", "T": "strings", "S": "byte_strings"}
"""The tag of such a list, by dtype kind."""

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
"""NumPy's bit generators, of which a `RandomState` has one."""

NODE_ATTRIBUTES = ("modes", "pos", "hyperedge")
"""The attributes of a vertex that a pattern uses. Others are not saved."""

MAX_EXPONENT_BITS = 60
"""A longer exponent can come only from a damaged file, and sums of such overflow 64 bits."""


def encode_value(value: Any, arrays: list[Array]) -> Any:
    """Return `value` as a JSON record, and append its numeric arrays to `arrays`."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"scalar": _encode_array(np.array(value), arrays)}
    if isinstance(value, np.generic):
        # The `item` of a long double is a long double again.
        return (
            float(value) if isinstance(value, np.floating) else encode_value(value.item(), arrays)
        )
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, Network):
        return {"network": _encode_network(value, arrays)}
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, list | tuple | range):
        items = [encode_value(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if is_estimator(value):
        return {"estimator": encode_value(extract_fields(value), arrays)}
    if isinstance(value, np.random.RandomState):
        state = value.get_state(legacy=False)
        if state["bit_generator"] in BIT_GENERATORS:
            return {"random_state": encode_value(state, arrays)}
    if isinstance(value, Mapping):
        return {"dict": [encode_value([key, item], arrays) for key, item in value.items()]}
    if hasattr(value, "is_multigraph"):
        return {"graph": encode_value(_extract_graph_fields(value), arrays)}
    raise ArgumentTypeError(
        f"{value!r} cannot be saved, since files hold no code. Use a built-in option, or pickle."
    )


def _encode_array(array: np.ndarray, arrays: list[Array]) -> dict[str, Any]:
    kind = array.dtype.kind
    if kind in NUMERIC_KINDS:
        arrays.append(array)
        return {"array": len(arrays) - 1}
    if kind in "mM":
        return {"times": [array.dtype.name, _encode_array(array.astype(np.int64), arrays)]}
    return {STRING_ARRAY_TAGS.get(kind, "objects"): encode_value(array.tolist(), arrays)}


def _encode_network(net: Network, arrays: list[Array]) -> dict[str, Any]:
    nodes = [
        {
            "name": name,
            "array": _encode_array(to_numpy(node.array), arrays),
            "labels": node.labels,
            "pos": node.pos,
            "isometry": node.isometry,
        }
        for name, node in net.nodes.items()
    ]
    return {"nodes": nodes, "outputs": net.outputs, "exponent": net.exponent}


def _extract_graph_fields(graph: nx.Graph) -> list[Any]:
    """Return the arguments of `_build_graph`, with only the attributes that a pattern uses."""
    nodes = [
        (name, {key: attributes[key] for key in NODE_ATTRIBUTES if key in attributes})
        for name, attributes in graph.nodes.items()
    ]
    graph_attributes = {"pixels": graph.graph["pixels"]} if "pixels" in graph.graph else {}
    return [graph.is_multigraph(), nodes, list(graph.edges()), graph_attributes]


def decode_record(record: Any, read_array: ArrayReader) -> Any:
    """Return the value of a JSON record. This inverts `encode_value`."""
    if isinstance(record, list):
        return [decode_record(item, read_array) for item in record]
    if not isinstance(record, dict):
        return record
    [(tag, body)] = record.items()
    if tag == "network":  # The only body whose objects have fields instead of tags.
        return _decode_network(body, read_array)
    body = decode_record(body, read_array)
    if tag == "array":
        return read_array(body)
    if tag in _CONSTRUCTORS:
        return _CONSTRUCTORS[tag](body)
    if tag in DICTIONARY_TAGS:
        return body
    if tag in ESTIMATOR_TYPES:
        return build_estimator(migrate_estimator(tag, body))
    raise FileFormatError(f"it holds a {tag!r}, which tnet does not know.")


def _decode_network(body: Any, read_array: ArrayReader) -> Network:
    nodes = {}
    for record in body["nodes"]:
        name = record["name"]
        isometry = record["isometry"]
        array = read_array(record["array"]["array"])
        node = read_node(name, (array, record["labels"], record["pos"]), copy=False)
        if type(name) is not str or name in nodes:
            raise FileFormatError(f"its node name {name!r} is repeated or is not a string.")
        if isometry not in (None, *node.labels):
            raise FileFormatError(f"its node {name!r} has isometry {isometry!r}, not a label.")
        nodes[name] = node._replace(isometry=isometry)
    exponent = body["exponent"]
    if type(exponent) is not int or exponent.bit_length() > MAX_EXPONENT_BITS:
        raise FileFormatError(f"its exponent is not an integer of up to {MAX_EXPONENT_BITS} bits.")
    return assemble_network(*validate_nodes(nodes, list(body["outputs"]), exponent))


def _build_times(dtype_name: str, ticks: Array) -> Array:
    # With a comma, NumPy would read the name as a structured dtype.
    if not dtype_name.startswith(("datetime64", "timedelta64")) or "," in dtype_name:
        raise FileFormatError(f"its times have dtype {dtype_name!r}, which holds no times.")
    return ticks.astype(dtype_name)


def _build_random_state(state: dict[str, Any]) -> np.random.RandomState:
    name = state["bit_generator"]
    if name not in BIT_GENERATORS:
        raise FileFormatError(f"it holds a bit generator {name!r}, which tnet does not know.")
    _check_buffer_index(state["state"], "pos", "key")
    _check_buffer_index(state, "buffer_pos", "buffer")
    random_state = np.random.RandomState(getattr(np.random, name)())
    random_state.set_state(state)
    return random_state


def _check_buffer_index(fields: dict[str, Any], index_key: str, buffer_key: str) -> None:
    """Raise for an index of a generator that is out of bounds, which NumPy would not check."""
    if index_key in fields and not 0 <= fields[index_key] <= len(fields[buffer_key]):
        raise FileFormatError(
            f"its random state has {index_key}={fields[index_key]}, out of bounds."
        )


def _build_graph(is_multigraph: bool, nodes: Any, edges: Any, attributes: Any) -> nx.Graph:
    graph = nx.MultiGraph() if is_multigraph else nx.Graph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    graph.graph.update(attributes)
    return graph


_CONSTRUCTORS: dict[str, Callable[[Any], Any]] = {
    "texts": lambda items: np.array(items, str),
    "strings": lambda items: np.array(items, np.dtypes.StringDType()),
    "byte_strings": lambda items: np.array(items, bytes),
    "objects": lambda items: np.array(items, object),
    "times": lambda fields: _build_times(*fields),
    "scalar": lambda array: array[()],
    "bytes": bytes.fromhex,
    "random_state": _build_random_state,
    "estimator": build_estimator,
    "tuple": tuple,
    "dict": dict,
    "graph": lambda fields: _build_graph(*fields),
}
"""By tag, the function from a decoded body to its value."""
