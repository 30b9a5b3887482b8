"""Counts, byte sizes and lists in messages."""

import math
from collections.abc import Container, Iterable
from typing import Any

MIN_SCIENTIFIC_COUNT = 1e6
"""From this count on, scientific notation is shorter than the digits with separators."""

BYTE_UNITS = ("bytes", "kB", "MB", "GB", "TB")
"""Each unit is 1000 times the previous one."""


def format_list(items: Iterable[Any], max_items: int = 8) -> str:
    """Return `items` joined by commas, with the middle of a long list elided.

    Examples
    --------
    >>> format_list(range(100), max_items=4)
    '0, 1, 2, …, 99'
    """
    texts = [str(item) for item in items]
    if len(texts) > max_items:
        texts = [*texts[: max_items - 1], "…", texts[-1]]
    return ", ".join(texts)


def format_count(value: float) -> str:
    """Return a count in few characters, even an integer beyond the range of floats."""
    if value < MIN_SCIENTIFIC_COUNT:
        return f"{round(value):,}"
    power = math.log10(value)
    return f"{10 ** (power % 1):.2f}e{int(power)}"


def format_bytes(n_bytes: float) -> str:
    """Return a size in decimal units. An infinite one, which is an absent limit, is "none"."""
    if n_bytes == math.inf:
        return "none"
    unit_index = int(math.log10(max(n_bytes, 1)) // 3)
    if unit_index >= len(BYTE_UNITS):
        return f"{format_count(n_bytes)} bytes"
    return f"{n_bytes / 1000**unit_index:.3g} {BYTE_UNITS[unit_index]}"


def format_text_table(rows: list[list[str]], left_columns: Container[int] = ()) -> str:
    """Return lines of equal length, with all but `left_columns` aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    specs = [f"{'<' if k in left_columns else '>'}{width}" for k, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, specs)) for row in rows)
