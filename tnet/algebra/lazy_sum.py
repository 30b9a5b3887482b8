"""A sum of networks whose block-diagonal nodes are not built."""

import itertools
import math
from collections.abc import Mapping, Sequence

from tnet.algebra.arithmetic import add_networks
from tnet.algebra.inner_products import compute_inner_product
from tnet.algebra.lazy import LazyNetwork, apply_bond_matrices, collect_sizes
from tnet.algebra.matching import align_terms
from tnet.backend.arrays import copy_array, permute_axes
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array, get_namespace
from tnet.graph.network import Network
from tnet.graph.precision import promote_to_double
from tnet.linalg.products import apply_mode_product, conjugate_transpose
from tnet.linalg.scaled import Scaled, convert_to_real
from tnet.memory.limits import require_memory

MAX_UNCHECKED_BONDS = 2
"""With matrices on more bonds, a node's blocks can outgrow the terms, so memory is checked."""

BLOCK_COPY_COUNT = 3
"""The copies of a node that exist at once: its blocks, their concatenation and its unfolding."""


class LazySum(LazyNetwork):
    """The sum of networks of one graph. On a tree, each node is block diagonal in its bonds."""

    def __init__(self, terms: Sequence[Network]) -> None:
        self.operands = terms
        self.template = terms[0]
        self._terms, self.exponent = align_terms(terms)
        self.reference_array = next(iter(self._terms[0].values())).array
        self._term_sizes = [collect_sizes(term) for term in self._terms]
        # Aligned terms list their labels in the same order.
        totals = map(sum, zip(*[sizes.values() for sizes in self._term_sizes]))
        self.sizes = dict(zip(self._term_sizes[0], totals))
        self.sizes.update(zip(self.template.outputs, self.template.shape))

    def apply_matrices(self, name: str, matrices: Mapping[str, Array], bond: str | None) -> Array:
        """Apply to each term its columns of `matrices`, and stack the results along `bond`."""
        if len(matrices) > MAX_UNCHECKED_BONDS:
            self._require_block_memory(name, matrices)
        blocks = []
        starts = dict.fromkeys(matrices, 0)
        for term, sizes in zip(self._terms, self._term_sizes):
            columns = {}
            for label, start in starts.items():
                starts[label] = stop = start + sizes[label]
                columns[label] = matrices[label][:, start:stop]
            blocks.append(apply_bond_matrices(term[name], columns))
        if bond is None:
            return sum(blocks[1:], blocks[0])
        return get_namespace(blocks[0]).concat(blocks, axis=self.nodes[name].labels.index(bond))

    def compute_gram(self, name: str, grams: Mapping[str, Array], bond: str) -> Array:
        """Compute the blocks on and above the diagonal, one term's column at a time."""
        labels = self.nodes[name].labels
        legs = [label for label in labels if label not in grams and label != bond]
        axes = [labels.index(label) for label in (*grams, *legs, bond)]
        starts = [0] * len(grams)
        bras: list[tuple[Array, tuple[slice, ...]]] = []
        block_rows: list[list[Array]] = []
        for term in self._terms:
            ket = copy_array(permute_axes(term[name].array, axes))
            rank = ket.shape[-1]
            slices = tuple([slice(start, start + size) for start, size in zip(starts, ket.shape)])
            starts = [columns.stop for columns in slices]
            bras.append((conjugate_transpose(ket.reshape(-1, rank)), slices))
            for axis, (gram, columns) in enumerate(zip(grams.values(), slices)):
                ket = apply_mode_product(ket, axis, gram[: columns.stop, columns])
            block_column = [bra @ ket[rows].reshape(-1, rank) for bra, rows in bras]
            for block_row, block in zip(block_rows, block_column):
                block_row.append(block)
            block_rows.append([conjugate_transpose(block) for block in block_column])
        xp = get_namespace(self.reference_array)
        return xp.concat([xp.concat(block_row, axis=1) for block_row in block_rows])

    def compute_squared_norm(self) -> Scaled:
        """Return the sum of the inner products of all pairs of terms."""
        products = [convert_to_real(compute_inner_product(term, term)) for term in self.operands]
        for a, b in itertools.combinations(self.operands, 2):
            products.append(2 * convert_to_real(compute_inner_product(a, b)))
        return sum(products[1:], products[0])

    def build_in_double(self) -> Network:
        """Return the sum of the terms in double precision."""
        return add_networks([promote_to_double(term) for term in self.operands])

    def _require_block_memory(self, name: str, matrices: Mapping[str, Array]) -> None:
        block_size = math.prod(
            len(matrices[label]) if label in matrices else self._term_sizes[0][label]
            for label in self.nodes[name].labels
        )
        entry_count = BLOCK_COPY_COUNT * len(self._terms) * block_size
        itemsize = get_precision(self.dtype).itemsize
        require_memory(itemsize * entry_count, f"Node {name!r} of the sum")
