"""Names of nodes and labels: reading them, checking them and making new ones."""

import difflib
import itertools
from collections.abc import (
    Collection,
    Container,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    ValuesView,
)
from typing import Any

from tnet.errors import ArgumentTypeError, StructureError, UnknownNameError
from tnet.formatting import format_list
from tnet.validation import is_integer

type Labels = str | Iterable[str]
"""Labels as users write them: a sequence, or one string that is split on spaces."""

MAX_SUGGESTION_CANDIDATES = 2000
"""The names that are searched for a near match, which takes about 10 microseconds for each."""


def read_name(name: Any) -> str:
    """Return a name as text. Integers and tuples, which name networkx nodes, are converted."""
    if isinstance(name, (str, tuple)) or is_integer(name):
        return str(name)
    raise ArgumentTypeError(f"A name or label must be a string, not {name!r}.")


def read_labels(labels: Labels) -> tuple[str, ...]:
    """Return a user's labels as a tuple of strings."""
    if isinstance(labels, str):
        return tuple(labels.split())
    if isinstance(labels, (set, frozenset)) or not isinstance(labels, Iterable):
        raise ArgumentTypeError(f"Labels must be an ordered sequence or a string, not {labels!r}.")
    return tuple([label if type(label) is str else read_name(label) for label in labels])


def read_outputs(outputs: Labels, labels: Collection[str]) -> tuple[str, ...]:
    """Return a user's `outputs`, which must be distinct members of `labels`."""
    result = tuple([check_name(label, labels, "label") for label in read_labels(outputs)])
    if len(set(result)) < len(result):
        raise StructureError(f"An output is listed twice in: {format_list(result)}.")
    return result


def read_renaming(renaming: Mapping[str, str], names: Collection[str], kind: str) -> dict[str, str]:
    """Return a user's mapping from old `names` to new ones, which must remain distinct."""
    result = {check_name(old, names, kind): read_name(new) for old, new in renaming.items()}
    used = set(names) - result.keys()
    for name in result.values():
        if name in used:
            raise StructureError(f"Renaming would give two {kind}s the name {name!r}.")
        used.add(name)
    return result


def check_name(name: Any, names: Collection[str], kind: str) -> str:
    """Return `name` if it is in `names`, or raise `UnknownNameError` with the nearest match."""
    text = name if type(name) is str else read_name(name)
    if text in names:
        return text
    candidates = list(itertools.islice(names, MAX_SUGGESTION_CANDIDATES))
    matches = difflib.get_close_matches(text, candidates, n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"There are: {format_list(names)}."
    raise UnknownNameError(f"There is no {kind} {text!r}. {hint}")


def make_unique_name(base: str, used: Container[str]) -> str:
    """Return the first of `base`, `base_2`, `base_3`, … that is not in `used`."""
    if base not in used:
        return base
    return next(name for k in itertools.count(2) if (name := f"{base}_{k}") not in used)


class NameMapping[V](Mapping[str, V]):
    """A read-only mapping that suggests the nearest name for a missing key."""

    def __init__(self, items: dict[str, V], kind: str) -> None:
        self._items = items
        self._kind = kind

    def _get_ordered(self) -> dict[str, V]:
        return self._items

    def __getitem__(self, name: str) -> V:
        items = self._items
        if type(name) is str and name in items:
            return items[name]
        return items[check_name(name, items, self._kind)]

    def __contains__(self, name: object) -> bool:
        return str(name) in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._get_ordered())

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._get_ordered())

    def items(self) -> ItemsView[str, V]:
        """Return the names and values, in order."""
        return self._get_ordered().items()

    def values(self) -> ValuesView[V]:
        """Return the values, in order."""
        return self._get_ordered().values()

    def copy(self) -> dict[str, V]:
        """Return the items in a new dict, in order."""
        return self._get_ordered().copy()
