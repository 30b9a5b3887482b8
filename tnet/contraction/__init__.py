"""Plan a contraction from labels and sizes, and run the plan.

`planning` reduces a network or a structure to a `Signature`, which is the key of the plan cache,
and that to a `Hypergraph`. `search` and `refinement` find a `ContractionOrder` on it. A
`CompiledPlan` holds the order with its `Program` of pairwise kernels, or with its `Slicing` if
memory is short. `execution` runs it.
"""
