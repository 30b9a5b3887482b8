"""TT-SVD beside TensorLy, tntorch, torchTT and quimb."""

import sys
from typing import Any

import numpy as np
import quimb.tensor as qtn
import tntorch
import torch
import torchtt
from harness import Job, print_header, print_row
from peers import build_noisy_array, compute_relative_error
from tensorly.decomposition import tensor_train

import tnet


def build_peer_jobs(x: np.ndarray, rank: int | None, rtol: float | None) -> dict[str, Job]:
    tensor = torch.from_numpy(x)
    cutoff = (rtol or 0) ** 2 / (x.ndim - 1)
    jobs: dict[str, Job] = {
        "quimb": lambda: qtn.MatrixProductState.from_dense(
            x, x.shape, max_bond=rank, cutoff=cutoff, cutoff_mode="rsum2"
        ),
        "torchTT": lambda: torchtt.TT(tensor, eps=rtol or 1e-16, rmax=rank or sys.maxsize),
    }
    if rank:
        jobs["TensorLy"] = lambda: tensor_train(x, rank)
        if not np.iscomplexobj(x):
            jobs["tntorch"] = lambda: tntorch.Tensor(tensor, ranks_tt=rank)
    return jobs


def time_tt_svd(
    shape: list[int],
    rank: int,
    rtol: float | None = None,
    noise: float = 1e-3,
    dtype: Any = float,
    eig: bool = False,
) -> None:
    x = build_noisy_array(tnet.patterns.chain(len(shape)), shape, rank, noise, dtype)
    max_rank = None if rtol else rank
    name = f"{shape[0]}^{len(shape)}" if len(set(shape)) == 1 else "×".join(map(str, shape))
    name += (
        f", rank {rank}" + f", rtol={rtol}" * bool(rtol) + f", noise {noise:g}" * (noise != 1e-3)
    )
    name += f", {x.dtype}" * (dtype is not float)

    def compute_error(result: Any) -> float:
        return compute_relative_error(result, x)

    def run_tnet() -> Any:
        return tnet.tt_svd(x, max_rank, rtol)

    def run_quimb_eig() -> Any:
        return qtn.MatrixProductState.from_dense(x, shape, max_bond=rank, cutoff=0.0, method="eig")

    print_row(name, run_tnet, build_peer_jobs(x, max_rank, rtol), compute_error)
    if eig:
        print_row(name, run_tnet, {"quimb `eig`": run_quimb_eig}, compute_error)


def main() -> None:
    print_header("TT-SVD")
    for shape, rank in (([2] * 24, 16), ([16] * 6, 20), ([64] * 4, 32)):
        time_tt_svd(shape, rank, eig=True)
    time_tt_svd([4] * 12, 16, rtol=1e-12, noise=0)
    time_tt_svd([64] * 4, 32, rtol=1e-12, noise=0)
    time_tt_svd([4] * 10, 16, rtol=1e-12)
    time_tt_svd([3, 50, 7, 41, 13, 11], 12, rtol=1e-2)
    time_tt_svd([10] * 7, 25, dtype=np.float32)
    time_tt_svd([7] * 8, 10, dtype=np.complex128)
    time_tt_svd([6] * 5, 5)
    time_tt_svd([4] * 3, 2)


if __name__ == "__main__":
    main()
