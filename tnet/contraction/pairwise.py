"""Choosing the kernel and the result's layout for one pairwise product.

A product with a large operand is bound by memory traffic. So that operand is read without a copy
whenever its small partner can be transposed or padded to match it.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

import numpy as np

from tnet.backend.namespaces import Array
from tnet.contraction.kernels import Kernel, Layout, Padding, Shape, View, build_view

type NextUse = Callable[[int], int]
"""Maps a label of a result to the number of steps until a partner has that label."""

MIN_LARGE_ENTRIES = 2048
"""For a smaller operand, choosing a layout costs more than the copy that it could save."""

MAX_PADDED_ENTRIES = 1024
"""The size limit of a padded operand, whose zeros cost multiplications in exchange for a copy."""

MIN_STACK_COLUMNS = 8
"""A stack of products with fewer columns is slower than a copy and a single product."""

MAX_SMALL_MATRIX_ENTRIES = 4096
"""A larger matrix is costly to read again for each product of a stack."""

MIN_LARGE_STACK_COLUMNS = 64
"""The columns that amortise reading such a matrix."""

MIN_COPY_RUN_ENTRIES = 16
"""A copy whose inner loop is shorter is dominated by the overhead of its outer loops."""

MAX_CACHED_MASKS = 1024
"""Steps of one shape share a padding mask. This bounds the memory that unused masks retain."""


def design_kernel(
    a: Layout,
    b: Layout,
    result_labels: Collection[int],
    sizes: Sequence[int],
    get_next_use: NextUse | None = None,
) -> tuple[Kernel, list[int]]:
    """Return the kernel for operands in the layouts `a` and `b`, and the layout of its result.

    `get_next_use` is given if an operand has `MIN_LARGE_ENTRIES`. The layout is then chosen so that
    the labels of the next step are adjacent.
    """
    get_size = sizes.__getitem__
    a_entries = math.prod(map(get_size, a))
    b_entries = math.prod(map(get_size, b))
    is_first_larger = a_entries >= b_entries
    large = a if is_first_larger else b
    small = b if is_first_larger else a
    batch = []
    summed = []
    columns = []
    for label in large:
        if label not in small:
            columns.append(label)
        elif label in result_labels:
            batch.append(label)
        else:
            summed.append(label)
    rows = [label for label in small if label not in large]
    if get_next_use is not None:
        if design := _design_copy_free_kernel(large, small, summed, rows, sizes, get_next_use):
            kernel, layout = design
            if not is_first_larger:
                kernel = kernel._replace(is_swapped=not kernel.is_swapped)
            return kernel, layout
        if summed:  # A copy is unavoidable, so it also prepares the layout for the next step.
            columns = _order_copied_labels(columns, large, sizes, get_next_use)
            rows.sort(key=get_next_use, reverse=True)
    inner_size = math.prod(map(get_size, summed))
    stack_shape = (math.prod(map(get_size, batch)),) if batch else ()
    left_shape = (*stack_shape, math.prod(map(get_size, rows)), inner_size)
    right_shape = (*stack_shape, inner_size, math.prod(map(get_size, columns)))
    left = build_view(small, batch + rows + summed, left_shape, sizes)
    right = build_view(large, batch + summed + columns, right_shape, sizes)
    kernel = Kernel(is_first_larger, left, right, inner_size, None, a_entries + b_entries)
    return kernel, batch + rows + columns


def _order_copied_labels(
    labels: list[int], source: Layout, sizes: Sequence[int], get_next_use: NextUse
) -> list[int]:
    """Rotate `labels` to start with the one that is used next, and end them with a long run.

    A run is a sequence of labels that are adjacent in `source`. The last is the copy's inner loop.
    """
    start = labels.index(min(labels, key=get_next_use)) if labels else 0
    runs: list[list[int]] = [[]]
    for label in labels[start:] + labels[:start]:
        if runs[-1] and source.index(label) != source.index(runs[-1][-1]) + 1:
            runs.append([])
        runs[-1].append(label)
    run_entries = [math.prod([sizes[label] for label in run]) for run in runs]
    if run_entries[-1] < MIN_COPY_RUN_ENTRIES:
        runs.append(runs.pop(run_entries.index(max(run_entries))))
    return [label for run in runs for label in run]


def _design_copy_free_kernel(
    large: Layout,
    small: Layout,
    summed: list[int],
    added: list[int],
    sizes: Sequence[int],
    get_next_use: NextUse,
) -> tuple[Kernel, list[int]] | None:
    """Return a kernel for `(large, small)` that does not copy `large`, and its result's layout.

    `large` is read as (prefix, window, suffix), where the window covers all shared labels. `small`
    becomes a matrix that maps the window to its unsummed labels and the `added` ones. The result is
    None if that would be slower than a copy.
    """
    shared_axes = [axis for axis, label in enumerate(large) if label in small]
    if not shared_axes:
        return None
    get_size = sizes.__getitem__
    start = shared_axes[0]
    stop = shared_axes[-1] + 1
    summed_size = math.prod(map(get_size, summed))
    added_size = math.prod(map(get_size, added))
    # A stack of products with few columns is slow, so a short suffix joins the window.
    tail_size = math.prod(map(get_size, large[start:]))
    if start > 0 and tail_size**2 * added_size <= MAX_PADDED_ENTRIES * summed_size:
        stop = len(large)
    prefix = list(large[:start])
    window = list(large[start:stop])
    suffix = list(large[stop:])
    window_size = math.prod(map(get_size, window))
    suffix_size = tail_size // window_size
    is_small_matrix = window_size * added_size <= MAX_SMALL_MATRIX_ENTRIES
    min_columns = MIN_STACK_COLUMNS if is_small_matrix else MIN_LARGE_STACK_COLUMNS
    if prefix and suffix and suffix_size < min_columns:
        return None
    carried = [label for label in window if label not in summed]
    image_size = window_size // summed_size * added_size
    if carried and window_size * image_size > MAX_PADDED_ENTRIES:
        return None

    # The labels that are used first go next to the neighbour that is used first.
    prefix_use = get_next_use(prefix[-1]) if prefix else math.inf
    suffix_use = get_next_use(suffix[0]) if suffix else math.inf
    image = sorted(carried + added, key=get_next_use, reverse=suffix_use <= prefix_use)
    is_right = not suffix
    shape = (window_size, image_size) if is_right else (image_size, window_size)
    if carried:
        matrix, padding = _design_padding(small, window, image, shape, is_right, sizes)
    else:
        matrix = build_view(small, window + image if is_right else image + window, shape, sizes)
        padding = None
    prefix_size = math.prod(map(get_size, prefix))
    small_entries = math.prod(map(get_size, small))
    if is_right:
        large_view = View(None, None, (prefix_size, window_size))
        kernel = Kernel(False, large_view, matrix, window_size, padding, small_entries)
    else:
        large_view = View(None, None, (prefix_size, window_size, suffix_size))
        kernel = Kernel(True, matrix, large_view, window_size, padding, small_entries)
    return kernel, prefix + image + suffix


def _design_padding(
    small: Layout,
    window: list[int],
    image: list[int],
    shape: Shape,
    is_right: bool,
    sizes: Sequence[int],
) -> tuple[View, Padding]:
    """Return the view and the padding that turn `small` into a matrix from `window` to `image`.

    The view gives it an axis of size 1 for each axis of the matrix that it lacks. The padding
    broadcasts those against an identity for each label that is in both `window` and `image`.
    """
    carried = [label for label in window if label in image]
    window_axes = [(label, label in small) for label in window]
    image_axes = [(label, label not in carried) for label in image]
    axes = window_axes + image_axes if is_right else image_axes + window_axes
    layout = [label for label, is_present in axes if is_present]
    broadcast_shape = tuple([sizes[label] if is_present else 1 for label, is_present in axes])
    identities = [carried.index(label) if label in carried else None for label, _ in axes]
    mask = _build_mask(tuple(identities), tuple([sizes[label] for label in carried]))
    return build_view(small, layout, broadcast_shape, sizes), Padding(mask, shape, is_right)


@lru_cache(maxsize=MAX_CACHED_MASKS)
def _build_mask(identities: tuple[int | None, ...], identity_sizes: tuple[int, ...]) -> Array:
    """Return an outer product of identities, given the identity of each axis; None for size 1."""
    mask = np.ones([1] * len(identities), dtype=np.float32)
    for identity, size in enumerate(identity_sizes):
        shape = [size if other == identity else 1 for other in identities]
        mask = mask * np.eye(size, dtype=np.float32).reshape(shape)
    return mask
