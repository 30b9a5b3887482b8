"""The Gram matrix of a node with several large bonds, as an operator with a preconditioner."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tnet.backend.conversion import convert_like
from tnet.backend.dtypes import get_precision
from tnet.backend.namespaces import Array
from tnet.contraction.limits import plan_within_limits
from tnet.contraction.operands import tag_bra
from tnet.contraction.signature import Signature
from tnet.contraction.tensors import ScaledTensor, contract_tensors
from tnet.errors import TooLargeError
from tnet.linalg.factorizations import compute_eigh
from tnet.linalg.krylov import solve_by_conjugate_gradients
from tnet.linalg.products import apply_mode_product, conjugate_transpose
from tnet.linalg.scaled import Rescaling, Scaled
from tnet.memory.limits import require_memory
from tnet.sweeping.steps import Step

COLUMN = sentinel("COLUMN")
"""The label of the right-hand sides."""

EXPECTED_PRODUCT_COUNT = 8
"""The products that a solve typically takes. Factors are multiplied out if that saves time over
this many."""

MAX_ITERATIONS = 40
"""A sweep returns to each node, so more iterations are better spent after the other updates."""

RESIDUAL_REDUCTION = 0.01
"""A solve stops at this share of its first residual, where about 1e-4 of its gain is left."""

DAMPING_UNITS = 16
"""The damping of a step, in eps of the mean diagonal times the root of the row count. It exceeds
the rounding error of a product, which would otherwise decide the step along a null direction."""

MIN_MESSAGE_COUNT = 3
"""A step holds at least this many arrays of the Gram matrix's size: two messages and a copy."""


class GramOperator(NamedTuple):
    """The product of `tensors`, open at `bonds` and at `tag_bra` of each, as a square matrix.

    Attributes
    ----------
    exponent
        The matrix is `2**exponent` times what `apply_mantissa` applies.
    mean_diagonal
        That of the mantissa.
    spectra
        For each bond, the eigenvalues, with a mean of 1, and the eigenvectors of the partial trace
        over the other bonds. Their Kronecker product is the preconditioner.
    """

    tensors: list[ScaledTensor]
    bonds: list[str]
    exponent: int
    mean_diagonal: float
    spectra: list[tuple[Array, Array]]

    @classmethod
    def from_tensors(cls, tensors: list[ScaledTensor], bonds: list[str]) -> GramOperator:
        """Return the operator of these factors, with its preconditioner."""
        if len(tensors) == 1:
            tensors = [_order_as_matrix(tensors[0], bonds)]
        spectra = []
        for bond in bonds:
            renaming = {tag_bra(other): other for other in bonds if other != bond}
            traced = [tensor.rename_labels(renaming) for tensor in tensors]
            partial_trace = contract_tensors(traced, [tag_bra(bond), bond], Rescaling.ALWAYS)
            partial_trace = partial_trace.rescale_mantissa(Rescaling.ALWAYS)
            values, vectors = compute_eigh(partial_trace.array)
            values = np.maximum(values.astype(float), 0)
            spectra.append((values / (values.mean() or 1), vectors))
        trace = abs(float(partial_trace.array.diagonal().sum().real))
        row_count = math.prod([len(values) for values, _ in spectra])
        mean_diagonal, excess = math.frexp(trace / row_count)
        return cls(tensors, bonds, partial_trace.exponent + excess, mean_diagonal, spectra)

    @property
    def shape(self) -> list[int]:
        """The sizes of `bonds`."""
        return [len(values) for values, _ in self.spectra]

    def apply_mantissa(self, array: Array) -> Array:
        """Return the mantissa times an array with the axes (1, row, column)."""
        if len(self.tensors) == 1:
            matrix, _, exponent = self.tensors[0]
            product = matrix.reshape(array.shape[1], -1) @ array
            return Scaled(product, exponent).align_mantissa(self.exponent)
        ket = ScaledTensor(array.reshape(*self.shape, -1), (*self.bonds, COLUMN))
        image = contract_tensors([ket, *self.tensors], [*map(tag_bra, self.bonds), COLUMN], None)
        return image.to_scaled().align_mantissa(self.exponent).reshape(array.shape)

    def solve_step(self, residual: Array, shift: float) -> Array:
        """Return an approximate solution of `(mantissa + shift * identity) @ step = residual`."""
        eps = get_precision(residual.dtype).eps
        shift += DAMPING_UNITS * eps * math.sqrt(residual.shape[1]) * (self.mean_diagonal or 1)
        eigenvalues = np.array(self.mean_diagonal)
        for values, _ in self.spectra:
            eigenvalues = np.multiply.outer(eigenvalues, values)
        weights = convert_like(1 / (eigenvalues[..., None] + shift), residual)

        def apply_shifted(array: Array) -> Array:
            return self.apply_mantissa(array) + shift * array

        def apply_preconditioner(array: Array) -> Array:
            array = array.reshape(*self.shape, -1)
            for axis, (_, vectors) in enumerate(self.spectra):
                array = apply_mode_product(array, axis, conjugate_transpose(vectors))
            array = array * weights
            for axis, (_, vectors) in enumerate(self.spectra):
                array = apply_mode_product(array, axis, vectors)
            return array.reshape(residual.shape)

        return solve_by_conjugate_gradients(
            apply_shifted, apply_preconditioner, residual, RESIDUAL_REDUCTION, MAX_ITERATIONS
        )


def select_gram_factors(step: Step, bonds: list[str], column_count: int) -> list[ScaledTensor]:
    """Return the cheapest factors of the Gram matrix: the other nodes, the messages, or itself."""
    array = step.scaled.mantissa
    shape = [array.shape[step.labels.index(bond)] for bond in bonds]
    net = step.network
    row_count = math.prod(shape)
    if math.prod(net.shape) <= row_count**2:
        kets = [ScaledTensor.from_node(k, x) for k, x in net.nodes.items() if k not in step.nodes]
        layers = kets + [ket.build_bra(net.outputs) for ket in kets]
        if _is_product_cheaper(layers, bonds, shape, column_count):
            return layers
    itemsize = get_precision(array.dtype).itemsize
    require_memory(
        MIN_MESSAGE_COUNT * itemsize * row_count**2,
        f"The environment of node {step.move.source!r}",
        "Lower the ranks.",
    )
    messages = step.get_effective_operator(None).tensors
    if len(messages) == 1 or _is_product_cheaper(messages, bonds, shape, column_count):
        return messages
    return [contract_tensors(messages, [*map(tag_bra, bonds), *bonds], None)]


def _order_as_matrix(tensor: ScaledTensor, bonds: list[str]) -> ScaledTensor:
    """Return `tensor` with the bra's axes first in memory too, so that no product copies it."""
    labels = (*map(tag_bra, bonds), *bonds)
    array = tensor.unfold_rows(labels).reshape(tensor.get_sizes(labels))
    return ScaledTensor(array, labels, tensor.exponent)


def _is_product_cheaper(
    tensors: list[ScaledTensor], bonds: list[str], shape: list[int], column_count: int
) -> bool:
    """Return whether a solve with `tensors` takes less time than multiplying them out."""
    labels = [tensor.labels for tensor in tensors]
    shapes = [tensor.array.shape for tensor in tensors]
    bras = [*map(tag_bra, bonds)]

    def estimate_seconds(labels: list[Any], shapes: list[Any], output: list[Hashable]) -> float:
        signature = Signature.from_labels(labels, shapes, output)
        try:
            return plan_within_limits(signature, tensors[0].array.dtype).seconds
        except TooLargeError:
            return math.inf

    product_seconds = estimate_seconds(
        [(*bonds, COLUMN), *labels], [(*shape, column_count), *shapes], [*bras, COLUMN]
    )
    matrix_seconds = estimate_seconds(labels, shapes, [*bras, *bonds])
    return EXPECTED_PRODUCT_COUNT * product_seconds < matrix_seconds
