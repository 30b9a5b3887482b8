"""PyTorch tensors on a GPU, beside the peers on the same tensors."""

import cotengra
import learning
import opt_einsum
import tensorly
import tntorch
import torch
import torchtt
from harness import print_header, print_row
from tensorly.decomposition import tensor_train

import tnet


def move_to_gpu(net):
    nodes = {k: (torch.tensor(n.array, device="cuda"), n.labels) for k, n in net.nodes.items()}
    return tnet.Network(nodes, net.outputs)


def synchronize_job(job):
    return lambda: (job(), torch.cuda.synchronize())[0]


def print_gpu_row(name, run_tnet, peers, compute_error):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run_tnet()
    peak = (torch.cuda.max_memory_allocated() - before) / 1e6
    print_row(
        name,
        synchronize_job(run_tnet),
        {k: synchronize_job(job) for k, job in peers.items()},
        compute_error,
        peak,
    )


def time_tt_svd(shape, rank):
    x = tnet.contract(move_to_gpu(tnet.random(tnet.patterns.chain(len(shape)), shape, rank, 0)))
    x = (x / x.std() + 1e-3 * torch.randn(shape, dtype=x.dtype, device="cuda")).contiguous()
    peers = {
        "TensorLy": lambda: tensor_train(x, rank).factors,
        "torchTT": lambda: torchtt.TT(x, eps=1e-16, rmax=rank).cores,
        "tntorch": lambda: tntorch.Tensor(x, ranks_tt=rank).cores,
    }

    def compute_error(cores):
        return float((tnet.contract(tnet.tensor_train(cores)) - x).norm() / x.norm())

    name = f"TT-SVD of {shape[0]}^{len(shape)}, rank {rank}"
    print_gpu_row(name, lambda: tnet.cores(tnet.tt_svd(x, rank).network), peers, compute_error)


def time_contraction(side, rank):
    net = tnet.random(tnet.patterns.grid((side, side)), 1, rank, rng=0)
    net = move_to_gpu(net.select(dict.fromkeys(net.outputs, 0)))
    equation, arrays = tnet.to_einsum(net)
    shapes = [array.shape for array in arrays]
    first = opt_einsum.contract_expression(equation, *shapes)
    second = cotengra.einsum_expression(equation, *shapes)
    peers = {"opt_einsum": lambda: first(*arrays), "cotengra": lambda: second(*arrays)}
    exact = second(*arrays)
    name = f"{side}×{side} grid, bonds of {rank}, warm"
    print_gpu_row(
        name, lambda: tnet.contract(net), peers, lambda value: float(abs(value / exact - 1))
    )


def main():
    tensorly.set_backend("pytorch")
    torch.manual_seed(0)
    print_header(torch.cuda.get_device_name())
    for shape, rank in ([16] * 6, 20), ([64] * 4, 32), ([4] * 13, 16):
        time_tt_svd(shape, rank)
    time_contraction(8, 8)
    time_contraction(22, 2)
    x, y, x_test, y_test = learning.load_mnist()
    arrays = torch.tensor(x, device="cuda"), y, x_test, y_test
    learning.print_header()
    pattern = tnet.patterns.along(learning.SNAKE)
    for name, job in {
        "one pass": lambda: learning.time_classifier(*arrays, pattern, n_sweeps=0.5),
        "TensorKrowch": lambda: learning.time_tensorkrowch("cuda", timeout=40),
    }.items():
        torch.cuda.reset_peak_memory_stats()
        learning.print_row(name, *job(), torch.cuda.max_memory_allocated() / 1e9)


if __name__ == "__main__":
    main()
