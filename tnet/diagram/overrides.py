"""Validation of the drawing options that refer to single nodes and labels."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from matplotlib.colors import is_color_like, to_hex

from tnet.errors import ArgumentError
from tnet.graph.names import check_name, read_labels
from tnet.validation import check_nonnegative, check_option

NODE_KEYS = ("color", "text", "size")
EDGE_KEYS = ("color", "text", "width", "dashed")


class Overrides(NamedTuple):
    """The options `highlight`, `node_style` and `edge_style`, with colours in hexadecimal."""

    highlighted: set[str]
    node_styles: dict[str, dict[str, Any]]
    edge_styles: dict[str, dict[str, Any]]


def read_overrides(
    style: Mapping[str, Any], names: Collection[str], labels: Collection[str]
) -> Overrides:
    """Return the overrides in a user's `style`, which may refer only to `names` and `labels`."""
    known = dict.fromkeys([*names, *labels])
    highlight = style.get("highlight", ())
    # A string that is a whole name is not split, even if it contains a space.
    is_one_name = isinstance(highlight, str) and highlight in known
    items = [highlight] if is_one_name else read_labels(highlight)
    return Overrides(
        {check_name(item, known, "node or label") for item in items},
        _read_styles(style.get("node_style"), names, "node", NODE_KEYS),
        _read_styles(style.get("edge_style"), labels, "label", EDGE_KEYS),
    )


def _read_styles(
    styles: Mapping[str, Mapping[str, Any]] | None,
    names: Collection[str],
    kind: str,
    allowed_keys: tuple[str, ...],
) -> dict[str, dict[str, Any]]:
    result = {check_name(name, names, kind): dict(style) for name, style in (styles or {}).items()}
    for name, style in result.items():
        for key, value in style.items():
            check_option(key, f"A style of {name!r}", allowed_keys)
            if key in ("size", "width"):
                style[key] = check_nonnegative(value, f"The {key} of {name!r}")
            elif key == "color":
                if not is_color_like(value):
                    raise ArgumentError(
                        f"The color of {name!r} must be a matplotlib colour, not {value!r}."
                    )
                style[key] = to_hex(value)
    return result
