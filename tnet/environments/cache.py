"""The one cache of messages by directed edge.

Gram factors for rounding, random sketches, normal equations, per-sample features and beliefs are
all such messages. They differ only in how a node computes the one that it sends.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tnet.convergence import Status, run_until_converged
from tnet.errors import StructureError
from tnet.graph.trees import RootedTree

type MessageFunction[M] = Callable[[str, str, dict[str, M]], M]
"""From a node's name, one of its labels, and the messages on its others, to the one it sends."""


def gather_messages[M](tree: RootedTree, compute_message: MessageFunction[M]) -> dict[str, M]:
    """Return the messages that reach the root, by label, from one pass that keeps no others."""
    pending: dict[str, dict[str, M]] = {}
    for child, label, parent in reversed(tree.edges):
        message = compute_message(child, label, pending.pop(child, {}))
        pending.setdefault(parent, {})[label] = message
    return pending.get(tree.root, {})


class MessageCache[M]:
    """Messages by sender and label: exact on a tree, and iterated to a fixed point on loops.

    ```
        A --(A, j)-->  j  <--(B, j)-- B
    ```

    Parameters
    ----------
    incidence : mapping of str to sequence of str
        The distinct nodes on each label that carries messages.
    compute_message : callable
        `compute_message(name, label, incoming)` returns the message that node `name` sends on
        `label`, from those that reach it on its other labels.
    combine_messages : callable, optional
        From the messages that the other nodes of a hyperedge send, to the one that arrives. It is
        needed only if a label has more than two nodes.
    stride : int, default 1
        Along a path, only one message in this many stays cached once it has been passed on. A sweep
        then computes each about twice.

    Raises
    ------
    StructureError
        If there is a hyperedge and no `combine_messages`.

    Examples
    --------
    >>> def count_nodes(name, label, incoming):
    ...     return 1 + sum(incoming.values())
    >>> cache = MessageCache({"j": "AB", "k": "BCD"}, count_nodes, combine_messages=sum)
    >>> cache.get_incoming_messages(["B"])
    {'j': 1, 'k': 2}
    """

    def __init__(
        self,
        incidence: Mapping[str, Sequence[str]],
        compute_message: MessageFunction[M],
        combine_messages: Callable[[list[M]], M] | None = None,
        stride: int = 1,
    ) -> None:
        self._compute_message = compute_message
        self._combine_messages = combine_messages
        self._stride = stride
        self._messages: dict[tuple[str, str], M] = {}
        # For each node and each of its labels, the keys of the messages that arrive there.
        self._senders: dict[str, dict[str, list[tuple[str, str]]]] = {}
        self._depths: dict[str, int] = {}
        for label, names in incidence.items():
            if len(names) > 2 and combine_messages is None:
                raise StructureError(
                    f"Edge {label!r} is a hyperedge, so it needs combine_messages."
                )
            depth = self._depths.setdefault(names[0], 0)
            for name in names if len(names) > 1 else ():
                keys = [(other, label) for other in names if other != name]
                self._senders.setdefault(name, {})[label] = keys
                self._depths.setdefault(name, depth + 1)

    @classmethod
    def from_forest(
        cls, forest: Iterable[RootedTree], compute_message: MessageFunction[M], stride: int = 1
    ) -> MessageCache[M]:
        """Create a cache on the edges of some trees.

        Parameters
        ----------
        forest : iterable of RootedTree
            The trees, such as those of a `Schedule`.
        compute_message, stride
            As for the class.

        Returns
        -------
        MessageCache
            An empty cache.
        """
        incidence = {
            edge.label: (edge.parent, edge.child) for tree in forest for edge in tree.edges
        }
        return cls(incidence, compute_message, None, stride)

    def get_message(self, name: str, label: str) -> M:
        """Return a message, after computing it and those that it depends on if necessary.

        Parameters
        ----------
        name, label : str
            The sender, and the edge that it sends on.

        Returns
        -------
        object
            The message, which stands for everything on the sender's side of the edge.

        Raises
        ------
        StructureError
            If the message depends on itself around a loop, and none on that loop has been set.
        """
        messages = self._messages
        if (message := messages.get((name, label))) is not None:
            return message
        if self._stride == 1 and all(map(messages.__contains__, self._list_inputs(name, label))):
            messages[name, label] = self._evaluate_message(name, label)
        else:
            missing = self._list_missing_messages(name, label)
            needed_soon = missing[-self._stride :]
            for sender, edge in missing:
                messages[sender, edge] = self._evaluate_message(sender, edge)
                if self._stride > 1 and self._depths[sender] % self._stride:
                    inputs = self._list_inputs(sender, edge)
                    if len(inputs) == 1 and inputs[0] not in needed_soon:
                        del messages[inputs[0]]
        return messages[name, label]

    def get_incoming_messages(
        self, names: Sequence[str], skipped_label: str | None = None
    ) -> dict[str, M]:
        """Return the messages that reach a connected group of nodes.

        Parameters
        ----------
        names : sequence of str
            The nodes of the group.
        skipped_label : str, optional
            An edge whose message is not needed.

        Returns
        -------
        dict
            By label, the message from the nodes outside the group.
        """
        incoming = {}
        for name in names:
            for label, keys in self._senders.get(name, {}).items():
                if label == skipped_label:
                    continue
                if messages := [self.get_message(*key) for key in keys if key[0] not in names]:
                    incoming[label] = (
                        messages[0] if len(keys) == 1 else self._combine_incoming(messages)
                    )
        return incoming

    def set_message(self, name: str, label: str, message: M | None) -> None:
        """Store or remove one message. Those that were computed from it are not invalidated.

        Parameters
        ----------
        name, label : str
            The sender, and the edge that it sends on.
        message : object or None
            The message, or None to free it.
        """
        if message is None:
            self._messages.pop((name, label), None)
        else:
            self._messages[name, label] = message

    def invalidate_nodes(self, names: Iterable[str]) -> None:
        """Remove every message that depends on some nodes.

        Parameters
        ----------
        names : iterable of str
            The nodes whose arrays have changed.
        """
        stale: list[tuple[str, str | None]] = [(name, None) for name in names]
        for name, source_label in stale:
            for label, keys in self._senders.get(name, {}).items():
                # With a stride, a message may be cached although its input is not.
                if label != source_label and (
                    self._messages.pop((name, label), None) is not None or self._stride > 1
                ):
                    stale += keys

    def iterate_messages(
        self,
        build_initial: Callable[[str, str], M],
        measure_change: Callable[[M, M], float],
        max_iterations: int,
        tolerance: float,
    ) -> bool:
        """Update all messages in turn until they stop changing: loopy belief propagation.

        Parameters
        ----------
        build_initial : callable
            From a sender and a label to the start value of a message that is not cached.
        measure_change : callable
            From an old message and a new one to the size of their difference.
        max_iterations : int
            The most passes over all messages.
        tolerance : float
            The largest change that a converged pass may make.

        Returns
        -------
        bool
            Whether the messages converged.
        """
        messages = self._messages
        keys = [(name, label) for name, labels in self._senders.items() for label in labels]
        messages.update({key: build_initial(*key) for key in keys if key not in messages})

        def run_passes() -> Iterator[Status]:
            while True:
                is_converged = True
                for key in keys:
                    message = self._evaluate_message(*key)
                    is_converged &= measure_change(messages[key], message) <= tolerance
                    messages[key] = message
                keys.reverse()  # So that information crosses the graph in both directions.
                yield Status.CONVERGED if is_converged else Status.CONTINUE

        return run_until_converged(run_passes(), max_iterations)

    def are_adjacent(self, first: str, second: str) -> bool:
        """Test whether messages pass directly between two nodes.

        Parameters
        ----------
        first, second : str
            The nodes.

        Returns
        -------
        bool
            True if they are the same node, or share a label that carries messages.
        """
        senders = self._senders.get(first, {})
        return first == second or any((second, label) in keys for label, keys in senders.items())

    def _list_inputs(self, name: str, label: str) -> list[tuple[str, str]]:
        return [
            key for other, keys in self._senders[name].items() if other != label for key in keys
        ]

    def _list_missing_messages(self, name: str, label: str) -> list[tuple[str, str]]:
        """Return a message and the missing ones that it depends on, each after its inputs."""
        is_finished = {}
        order = []
        stack = [((name, label), False)]
        while stack:
            key, has_inputs = stack.pop()
            if has_inputs:
                is_finished[key] = True
                order.append(key)
            elif key not in is_finished:
                is_finished[key] = False
                stack.append((key, True))
                stack += [(x, False) for x in self._list_inputs(*key) if x not in self._messages]
            elif not is_finished[key]:
                raise StructureError(
                    f"The message from {key[0]!r} on {key[1]!r} depends on itself around a loop. "
                    "Call iterate_messages() first."
                )
        return order

    def _evaluate_message(self, name: str, label: str) -> M:
        messages = self._messages
        incoming = {
            other: messages[keys[0]]
            if len(keys) == 1
            else self._combine_incoming([messages[x] for x in keys])
            for other, keys in self._senders[name].items()
            if other != label
        }
        return self._compute_message(name, label, incoming)

    def _combine_incoming(self, messages: list[M]) -> M:
        if len(messages) == 1 or self._combine_messages is None:
            return messages[0]
        return self._combine_messages(messages)
