"""Automatic differentiation in PyTorch and JAX: refusing it, or supplying a backward pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, wraps
from typing import Any, NoReturn

import numpy as np
lazy import jax
lazy import torch

from tnet.backend.namespaces import Array, is_tracked
from tnet.errors import GradientError

type Backward = Callable[[Array], list[Array]]
"""Maps the cotangent of a result to that of each input, with no complex conjugation."""

UNTRACKED_TYPES = (np.ndarray, str, int, float, type(None))
"""The types of most arguments, which need no further test."""


def holds_tracked_array(value: Any) -> bool:
    """Return whether `value` is a tracked array, a network of one, or a container of either."""
    if isinstance(value, UNTRACKED_TYPES):
        return False
    if isinstance(value, (list, tuple)):
        return any(map(holds_tracked_array, value))
    if isinstance(value, Mapping):
        return any(map(holds_tracked_array, value.values()))
    if hasattr(type(value), "_list_foreign_arrays_"):
        return any(map(is_tracked, value._list_foreign_arrays_()))
    return is_tracked(value)


def require_untracked(value: Any, call_name: str) -> None:
    """Raise `GradientError` if `value` takes part in a gradient computation."""
    if holds_tracked_array(value):
        raise GradientError(
            f"{call_name} is not differentiable, but an input tracks gradients. Call it under "
            "torch.no_grad(), or on arrays from .detach() or jax.lax.stop_gradient()."
        )


def refuse_gradients[**P, T](call: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public call so that it raises `GradientError` for a tracked argument.

    This is for calls that select ranks, pivots or step sizes from the values of their input.
    """

    @wraps(call)
    def call_if_untracked(*args: P.args, **kwargs: P.kwargs) -> T:
        require_untracked([*args, *kwargs.values()], f"{call.__name__}()")
        return call(*args, **kwargs)

    return call_if_untracked


def attach_backward(value: Array, inputs: Sequence[Array], backward: Backward) -> Array:
    """Return the untracked `value` as a function of `inputs` with one reverse-mode derivative."""
    if hasattr(value, "detach"):
        return _build_torch_function().apply(value, backward, *inputs)

    @jax.custom_vjp  # type: ignore[untyped-decorator]
    def get_value(*_: Array) -> Array:
        return value

    def run_backward(arrays: Sequence[Array], cotangent: Array) -> tuple[Array, ...]:
        sources = [cotangent, *arrays]
        return tuple(_compute_gradients(backward, jax.lax.stop_gradient(cotangent), sources))

    get_value.defvjp(lambda *arrays: (get_value(*arrays), arrays), run_backward)
    return get_value(*inputs)


def _compute_gradients(
    backward: Backward, cotangent: Array, sources: Iterable[Array]
) -> list[Array]:
    """Return gradients that raise if they are differentiated with respect to `sources`."""
    gradients = backward(cotangent)
    if tracked := [array for array in sources if is_tracked(array)]:
        return [attach_backward(array, tracked, _refuse_second_order) for array in gradients]
    return gradients


def _refuse_second_order(*_: Any) -> NoReturn:
    raise GradientError(
        "A contraction that is sliced, or that needs an extended range, has only first derivatives "
        "in reverse mode. Raise memory_limit, or use float64."
    )


@cache
def _build_torch_function() -> Any:
    """Build the autograd function on first use, so that tnet does not import PyTorch."""

    class AttachedBackward(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(value: Array, *_: Any) -> Array:
            return value.clone()

        @staticmethod
        def setup_context(context: Any, inputs: tuple[Any, ...], _: Array) -> None:
            context.run_backward = inputs[1]
            context.save_for_backward(*inputs[2:])

        @staticmethod
        def backward(context: Any, cotangent: Array) -> tuple[Array | None, ...]:
            # PyTorch's cotangents are the conjugates of the usual ones.
            sources = [cotangent, *context.saved_tensors]
            gradients = _compute_gradients(context.run_backward, cotangent.detach().conj(), sources)
            return None, None, *[gradient.conj().resolve_conj() for gradient in gradients]

        jvp = staticmethod(_refuse_second_order)

    return AttachedBackward
