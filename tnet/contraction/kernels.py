"""The one pairwise kernel: a product of two arrays as reshapes, transposes and one `matmul`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnet.backend.arrays import permute_axes
from tnet.backend.conversion import convert_like
from tnet.backend.namespaces import Array
from tnet.linalg.extended_range import (
    ExtendedRangeArray,
    extend_range,
    multiply_extended,
    replace_infinite_exponents,
)

type Shape = tuple[int, ...]

type Layout = Sequence[int]
"""The labels of an array's axes, in the order in which they lie in memory."""


class View(NamedTuple):
    """An optional reshape to `source_shape` and transpose by `axes`, then a reshape to `shape`."""

    source_shape: Shape | None
    axes: Shape | None
    shape: Shape

    def transform_array(self, array: Array) -> Array:
        """Return `array` in the new layout. A transpose may make this a copy."""
        source_shape, axes, shape = self
        if axes is None:
            return array.reshape(shape)
        if type(array) is np.ndarray:
            return array.reshape(source_shape).transpose(axes).reshape(shape)
        return permute_axes(array.reshape(source_shape), axes).reshape(shape)


class Padding(NamedTuple):
    """Identities that carry the unsummed labels of a large operand through a small matrix.

    Attributes
    ----------
    mask : ndarray
        The outer product of the identities, which broadcasts against the small operand.
    shape : tuple of int
        The shape of the padded matrix.
    is_right : bool
        Whether that matrix is the right factor of the product.
    """

    mask: Array
    shape: Shape
    is_right: bool

    def transform_array(self, array: Array) -> Array:
        """Return the padded matrix of the small operand."""
        return (array * convert_like(self.mask, array)).reshape(self.shape)


class Kernel(NamedTuple):
    """How to compute one pairwise product.

    Attributes
    ----------
    is_swapped : bool
        Whether the second operand is the left factor.
    left, right : View
        The transformation of each factor to a matrix, or to a stack of matrices.
    inner_size : int
        The length of the sums. If it is 1, the product is pointwise.
    padding : Padding or None
        A further transformation of the smaller factor.
    copied_entries : int
        The number of entries that the views may copy.
    """

    is_swapped: bool
    left: View
    right: View
    inner_size: int
    padding: Padding | None
    copied_entries: int


def build_view(source: Layout, target: Layout, shape: Shape, sizes: Sequence[int]) -> View:
    """Return the view that takes an array from one layout to another, and then to `shape`."""
    if source == target:
        return View(None, None, shape)
    source_shape = tuple([sizes[label] for label in source])
    return View(source_shape, tuple([source.index(label) for label in target]), shape)


def apply_kernel(kernel: Kernel, a: Array, b: Array, out: Array | None = None) -> Array:
    """Return the product in its layout, but not reshaped to one axis for each label.

    `out` is a NumPy array of as many entries, which may be overwritten.
    """
    is_swapped, left, right, inner_size, padding, _ = kernel
    if is_swapped:
        a, b = b, a
    # Most views are plain reshapes, for which the method call would double the time.
    a = a.reshape(left.shape) if left.axes is None else left.transform_array(a)
    b = b.reshape(right.shape) if right.axes is None else right.transform_array(b)
    if padding is not None:
        if padding.is_right:
            b = padding.transform_array(b)
        else:
            a = padding.transform_array(a)
    if out is not None and inner_size > 1:
        return np.matmul(a, b, out=out.reshape(*b.shape[:-2], a.shape[-2], b.shape[-1]))
    return a @ b if inner_size > 1 else a * b


def apply_extended_kernel(
    kernel: Kernel, a: Array | ExtendedRangeArray, b: Array | ExtendedRangeArray
) -> ExtendedRangeArray:
    """Return the same product as `apply_kernel`, with an exponent for each entry."""
    if kernel.is_swapped:
        a, b = b, a
    left = _transform_extended(a, kernel.left)
    right = _transform_extended(b, kernel.right)
    if kernel.padding is not None:
        if kernel.padding.is_right:
            right = _pad_extended(right, kernel.padding)
        else:
            left = _pad_extended(left, kernel.padding)
    if kernel.inner_size > 1:
        return multiply_extended(left, right)
    return extend_range(left.mantissa * right.mantissa, left.exponent + right.exponent)


def _transform_extended(operand: Array | ExtendedRangeArray, view: View) -> ExtendedRangeArray:
    if not isinstance(operand, ExtendedRangeArray):
        operand = extend_range(operand)
    mantissa = view.transform_array(operand.mantissa)
    return ExtendedRangeArray(mantissa, view.transform_array(operand.exponent))


def _pad_extended(operand: ExtendedRangeArray, padding: Padding) -> ExtendedRangeArray:
    zeros = 0 * convert_like(padding.mask, operand.exponent)  # For broadcasting.
    exponent = replace_infinite_exponents(operand.exponent) + zeros
    return extend_range(padding.transform_array(operand.mantissa), exponent.reshape(padding.shape))
