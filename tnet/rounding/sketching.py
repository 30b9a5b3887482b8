"""Randomized rounding of a tree: project it onto subspaces that a random tree finds.

This is the randomize-then-orthogonalize method of Al Daas et al.; see `truncate` for the reference.
"""

from collections.abc import Mapping

import numpy as np

from tnet.algebra.lazy import NodeSource
from tnet.backend.namespaces import Array
from tnet.environments.cache import MessageCache
from tnet.graph.network import Network
from tnet.graph.trees import RootedTree, TreeEdge
from tnet.linalg.gram_factor import GramFactor
from tnet.linalg.products import conjugate_transpose, unfold_array
from tnet.linalg.range_finder import draw_test_matrix, orthonormalize_sketch
from tnet.linalg.scaled import extract_exponent
from tnet.rounding.projection import project_subtrees


@np.errstate(over="ignore", invalid="ignore")
def sketch_tree(source: NodeSource, tree: RootedTree, ranks: Mapping[str, int]) -> Network:
    """Return the projection of a tree onto random subspaces of at most `ranks` dimensions."""
    rng = np.random.default_rng(0)

    def sketch_environment(name: str, bond: str, incoming: dict[str, GramFactor]) -> GramFactor:
        sketches = {label: message.matrix for label, message in incoming.items()}
        array = source.apply_matrices(name, sketches, bond)
        matrix = unfold_array(array, source.nodes[name].labels.index(bond))
        if len(matrix) > ranks[bond]:
            matrix = draw_test_matrix(rng, (ranks[bond], len(matrix)), matrix) @ matrix
        return GramFactor(extract_exponent(matrix, f"Node {name!r}").mantissa)

    environments = MessageCache.from_forest([tree], sketch_environment)
    return project_subtrees(source, tree, environments, _find_sketched_basis)


def _find_sketched_basis(
    edge: TreeEdge, matrix: Array, environment: Array | None
) -> tuple[Array, Array]:
    """Return the range of `matrix` times its sketched environment; see `BasisFinder`."""
    assert environment is not None
    sketch = extract_exponent(matrix @ environment.T, f"Node {edge.child!r}").mantissa
    basis = orthonormalize_sketch(sketch)
    return basis, conjugate_transpose(basis) @ matrix
