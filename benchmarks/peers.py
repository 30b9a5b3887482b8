"""Inputs in each library's own form, and any library's result in tnet's."""

import numpy as np
import quimb.tensor as qtn
import tntorch
import torch
import torchtt

import tnet


def build_train(n, size, rank, seed=0, dtype=float, decay=1.0):
    """A random train of norm near 1, with the scale spread so that the peers do not overflow.

    Each index of a bond weighs `decay` times the one before.
    """
    cores = tnet.cores(tnet.random(tnet.patterns.chain(n), size, rank, seed, dtype))
    cores = [(core * decay ** np.arange(core.shape[-1])).astype(dtype) for core in cores]
    factor = float(np.exp(-tnet.log_norm(tnet.tensor_train(cores)) / n))
    return tnet.tensor_train([core * factor for core in cores])


def build_noisy_array(pattern, shape, rank, noise, dtype=float):
    """A random network's value plus Gaussian noise of that relative size."""
    x = tnet.contract(tnet.random(pattern, shape, rank, 0, dtype))
    x = x / x.std() + noise * np.random.default_rng(1).standard_normal(shape)
    return np.ascontiguousarray(x, dtype)


def to_torch_cores(net):
    return [torch.from_numpy(core) for core in tnet.cores(net)]


def to_torchtt(net):
    return torchtt.TT(to_torch_cores(net))


def to_tntorch(net):
    return tntorch.Tensor(to_torch_cores(net))


def to_quimb_train(net):
    """A train as a `MatrixProductState`, or an operator as a `MatrixProductOperator`."""
    cores = tnet.cores(net)
    arrays = [cores[0][0], *cores[1:-1], cores[-1][..., 0]]
    if cores[0].ndim == 4:
        return qtn.MatrixProductOperator(arrays, shape="ludr")
    return qtn.MatrixProductState(arrays, shape="lpr")


def to_network(result):
    if isinstance(result, tnet.Approximation):
        return result.network
    if isinstance(result, tnet.Network):
        return result
    if isinstance(result, qtn.TensorNetwork):
        return tnet.from_quimb(result)
    if hasattr(result, "factors"):
        return tnet.from_tensorly(result)
    cores = [np.asarray(core) for core in getattr(result, "cores", result)]
    return tnet.tt_matrix(cores) if cores[0].ndim == 4 else tnet.tensor_train(cores)


def promote_to_double(net):
    return net.promoted(np.zeros(()))


def compute_relative_error(result, exact):
    """The relative error of any library's result, computed in double precision."""
    if isinstance(exact, tnet.Network):
        net = promote_to_double(to_network(result))
        net = net.rename(labels={label: f"~{label}" for label in net.edges})
        return tnet.distance(net, promote_to_double(exact)) / tnet.norm(promote_to_double(exact))
    if not isinstance(result, np.ndarray | np.generic | torch.Tensor | float | complex):
        result = tnet.contract(promote_to_double(to_network(result)))
    return float(
        np.linalg.norm(np.ravel(result) - np.ravel(exact)) / np.linalg.norm(np.ravel(exact))
    )
