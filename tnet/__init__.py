"""Tensor networks as graphs of nodes and labelled edges."""

from tnet import curves, errors, patterns, sweeping
from tnet.algebra.entries import entries
from tnet.algebra.norms import distance, inner, log_norm, norm
from tnet.contraction.execution import contract, contract_scaled
from tnet.contraction.planning import Plan, clear_plan_cache, plan
from tnet.decomposition.decompose import decompose
from tnet.decomposition.rings import tr_svd
from tnet.decomposition.trains import tt_svd
from tnet.environments.dense import environment
from tnet.errors import TnetError
from tnet.fitting.als import fit
from tnet.graph.combine import join
from tnet.graph.constructors import cores, tensor_ring, tensor_train
from tnet.graph.einsum import from_einsum
from tnet.graph.export import to_networkx
from tnet.graph.network import Approximation, Network
from tnet.graph.node import Edge, Node
from tnet.graph.random_networks import random
from tnet.graph.structure import Structure
from tnet.inference.approximate import contract_approximately
from tnet.inference.sampling import marginal, sample
from tnet.interpolation.cross import cross
from tnet.io.conversions import (
    from_networkx,
    from_quimb,
    from_tensorly,
    to_einsum,
    to_quimb,
    to_tensorly,
)
from tnet.linalg.krylov import find_lowest_eigenpair
from tnet.linalg.scaled import Scaled
from tnet.operators.constructors import tt_matrix, tt_matrix_svd
from tnet.operators.products import adjoint, apply, expectation
from tnet.operators.terms import local_operator
from tnet.rewrites.bond_svd import spectra, svd
from tnet.rewrites.gauge import orthogonalize, qr
from tnet.rewrites.nodes import merge, split
from tnet.rounding.reordering import reorder_nodes
from tnet.rounding.truncate import rounded_product, rounded_sum, truncate
from tnet.search.comparison import compare
from tnet.search.history import SearchHistory, SearchRecord, SearchResult
from tnet.search.topology import search_topology
from tnet.search.trials import Comparison, ComparisonSeries, Trial
from tnet.solvers.ground_states import GroundState, ground_state
from tnet.solvers.linear import solve
from tnet.sweeping.driver import run_sweeps, sweep
from tnet.sweeping.rules import SweepResult, UpdateRule
from tnet.sweeping.steps import Step

# These need matplotlib, scikit-learn or other modules that are slow to import.
lazy from tnet import learn
lazy from tnet.diagram.plots import plot_bonds, plot_plan, plot_spectra
lazy from tnet.diagram.render import draw
lazy from tnet.diagram.sequences import animate, animate_plan, animate_sweep, draw_steps
lazy from tnet.diagram.tikz import to_tikz
lazy from tnet.io.files import load, save

__all__ = [
    "Approximation",
    "Comparison",
    "ComparisonSeries",
    "Edge",
    "GroundState",
    "Network",
    "Node",
    "Plan",
    "Scaled",
    "SearchHistory",
    "SearchRecord",
    "SearchResult",
    "Step",
    "Structure",
    "SweepResult",
    "TnetError",
    "Trial",
    "UpdateRule",
    "adjoint",
    "animate",
    "animate_plan",
    "animate_sweep",
    "apply",
    "clear_plan_cache",
    "compare",
    "contract",
    "contract_approximately",
    "contract_scaled",
    "cores",
    "cross",
    "curves",
    "decompose",
    "distance",
    "draw",
    "draw_steps",
    "entries",
    "environment",
    "errors",
    "expectation",
    "find_lowest_eigenpair",
    "fit",
    "from_einsum",
    "from_networkx",
    "from_quimb",
    "from_tensorly",
    "ground_state",
    "inner",
    "join",
    "learn",
    "load",
    "local_operator",
    "log_norm",
    "marginal",
    "merge",
    "norm",
    "orthogonalize",
    "patterns",
    "plan",
    "plot_bonds",
    "plot_plan",
    "plot_spectra",
    "qr",
    "random",
    "reorder_nodes",
    "rounded_product",
    "rounded_sum",
    "run_sweeps",
    "sample",
    "save",
    "search_topology",
    "solve",
    "spectra",
    "split",
    "svd",
    "sweep",
    "sweeping",
    "tensor_ring",
    "tensor_train",
    "to_einsum",
    "to_networkx",
    "to_quimb",
    "to_tensorly",
    "to_tikz",
    "tr_svd",
    "truncate",
    "tt_matrix",
    "tt_matrix_svd",
    "tt_svd",
]
