"""The inputs that break tensor-network libraries, through every public call that they reach."""

import inspect

import numpy as np
import pytest
from oracle import build_train, compute_relative_error, contract_with_einsum, draw_gaussian

import tnet
from tnet import patterns
from tnet.decomposition import loops
from tnet.search import portfolio


def merge_first_pair(a):
    return tnet.merge(a, "G0", "G1")


def build_identity_operator(a):
    return tnet.tt_matrix([np.eye(n, dtype=a.dtype).reshape(1, n, n, 1) for n in a.shape])


def close_into_ring(a):
    first, middle, last = tnet.cores(a)
    return tnet.tensor_ring([first.repeat(2, 0) / 2, middle, last.repeat(2, 2)])


def build_lookup_function(x):
    return lambda indices: np.asarray(x)[tuple(indices.T)]


FROM_ARRAYS = {
    "tt_svd": tnet.tt_svd,
    "randomized tt_svd": lambda x, **options: tnet.tt_svd(x, method="randomized", **options),
    "tr_svd": tnet.tr_svd,
    "decompose a tree": lambda x, **options: tnet.decompose(x, patterns.star(3), **options),
    "decompose a ring": lambda x, **options: tnet.decompose(x, patterns.ring(3), **options),
    "cross": lambda x, **options: tnet.cross(build_lookup_function(x), np.shape(x), **options),
}
FROM_NETWORKS = {
    "truncate": tnet.truncate,
    "truncate a ring": lambda a, **options: tnet.truncate(close_into_ring(a), **options),
    "randomized truncate": lambda a, **options: tnet.truncate(a, method="randomized", **options),
    "reorder_nodes": lambda a, **options: tnet.reorder_nodes(a, [1, 0, 2], **options),
    "split": lambda a, **options: tnet.split(merge_first_pair(a), "G0+G1", **options),
    "split a ring": lambda a, **options: tnet.split(
        merge_first_pair(close_into_ring(a)), "G0+G1", **options
    ),
    "rounded_sum": lambda a, **options: tnet.rounded_sum([a / 4, a * 0.75], **options),
    "rounded_product": lambda a, **options: tnet.rounded_product(a, build_ones(a), **options),
    "apply": lambda a, **options: tnet.apply(build_identity_operator(a), a, **options),
    "solve": lambda a, **options: tnet.solve(build_identity_operator(a), a, **options),
}
VALUE_PRESERVING_CALLS = {
    "contract": lambda a: tnet.Network({"x": (tnet.contract(a), "a b c")}),
    "merge": merge_first_pair,
    "qr": lambda a: tnet.qr(a, "r0", "G1"),
    "orthogonalize": lambda a: tnet.orthogonalize(a, "G1"),
    "sweep": lambda a: tnet.sweep(a, lambda step: step.array),
    "run_sweeps": lambda a: tnet.run_sweeps(a, lambda step: step.array).network,
    "fit": lambda a: tnet.fit(build_train(3, a.shape, 4, dtype=a.dtype), a).network,
    "search_topology": lambda a: tnet.search_topology(a).network,
    "contract_approximately": lambda a: tnet.contract_approximately(a, 20).network,
    "entries": lambda a: tnet.Network({"x": (tnet.entries(a, np.indices(a.shape).T).T, "a b c")}),
    **{name: lambda a, call=call: call(a).network for name, call in FROM_NETWORKS.items()},
}
ARRAY_CALLS = {
    "Network": lambda x: tnet.Network({"x": (x, "a b c")}),
    "from_einsum": lambda x: tnet.from_einsum("abc", x),
    "fit": lambda x: tnet.fit(build_train(3, np.shape(x), 4, dtype=np.float32), x).network,
    "search_topology": lambda x: tnet.search_topology(x).network,
    **{name: lambda x, call=call: call(x).network for name, call in FROM_ARRAYS.items()},
}
LOSSY_CALLS = FROM_NETWORKS | {
    k: lambda a, f=f, **options: f(contract_with_einsum(a), **options)
    for k, f in FROM_ARRAYS.items()
}
NUMERIC_CALLS = [
    tnet.norm,
    tnet.log_norm,
    tnet.spectra,
    lambda a: tnet.svd(a, "r0"),
    lambda a: tnet.inner(a, a),
    lambda a: tnet.distance(a, build_train(3, a.shape, 1)),
    lambda a: tnet.sample(a, 1),
    lambda a: tnet.marginal(a, "i0"),
    lambda a: tnet.expectation(build_identity_operator(a), a),
    lambda a: tnet.ground_state(build_identity_operator(a), start=a),
]


def parametrize_calls(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)


@pytest.fixture(autouse=True)
def limit_search_budget(monkeypatch):
    monkeypatch.setattr(portfolio, "REFERENCE_SECONDS", 0.5)
    monkeypatch.setattr(loops, "MAX_SECONDS", 0.2)


def build_ones(a):
    return tnet.tensor_train([np.ones((1, n, 1), a.dtype) for n in a.shape])


def build_example(dtype=float):
    return build_train(3, [3, 4, 3], 3, dtype=dtype)


@parametrize_calls(VALUE_PRESERVING_CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, complex])
def test_dtypes_are_kept(call, dtype):
    result = call(a := build_example(dtype))
    assert result.dtype == dtype and compute_relative_error(result, a) < 300 * np.finfo(dtype).eps


@parametrize_calls(VALUE_PRESERVING_CALLS)
@pytest.mark.parametrize("scale", [1e-200, 1e200, 0])
def test_any_scale_keeps_the_value(call, scale):
    result = tnet.contract(call(build_example() * scale))
    assert (
        compute_relative_error(
            result / (scale or 1), contract_with_einsum(build_example()) * bool(scale)
        )
        < 1e-11
    )


@parametrize_calls(LOSSY_CALLS)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_any_scale_gives_the_ranks_and_error_of_scale_one(call, scale):
    a = build_example() + 0.02 * build_train(3, [3, 4, 3], 2, seed=1)
    a = tnet.truncate(a, max_rank=1).network + 0.02 * a
    plain = call(a, rtol=0.05)
    scaled = call(a * scale, rtol=0.05)
    assert (
        compute_relative_error(plain.network, a) == pytest.approx(plain.error, abs=1e-9)
        and plain.error <= 0.05
    )
    assert scaled.network.bonds == plain.network.bonds
    assert scaled.error == pytest.approx(plain.error, abs=1e-6)


@parametrize_calls(LOSSY_CALLS)
@pytest.mark.parametrize("max_rank", [0, -1, 2.5, True, [1] * 7, "2"])
def test_a_bad_rank_names_the_parameter(call, max_rank):
    with pytest.raises(tnet.TnetError, match="max_rank must be"):
        call(build_example(), max_rank=max_rank)


@parametrize_calls(LOSSY_CALLS)
@pytest.mark.parametrize("rtol", [-0.1, np.nan, "small"])
def test_a_bad_tolerance_names_the_parameter(call, rtol):
    with pytest.raises(tnet.TnetError, match="rtol must be"):
        call(build_example(), rtol=rtol)


@parametrize_calls(LOSSY_CALLS)
def test_numpy_integers_are_ranks_and_a_high_one_is_harmless(call):
    assert min(call(build_example(), max_rank=np.int64(1)).network.bonds.values()) == 1
    result, error = call(build_example(), max_rank=np.uint16(1000))
    assert (
        max(result.bonds.values()) <= 8
        and compute_relative_error(result, build_example()) < 1e-10 > error
    )


@pytest.mark.parametrize("call", [*VALUE_PRESERVING_CALLS.values(), *NUMERIC_CALLS])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_are_refused(call, bad):
    array = build_example().nodes["G1"].array.copy()
    array[0, 0, 0] = bad
    with pytest.raises(tnet.errors.NonFiniteError, match="G1"):
        call(build_example().with_node("G1", array))


@parametrize_calls(FROM_ARRAYS)
def test_an_array_with_nan_is_refused(call):
    with pytest.raises(tnet.errors.NonFiniteError):
        call(np.where(np.arange(27).reshape(3, 3, 3) == 5, np.nan, 1))


@parametrize_calls(ARRAY_CALLS)
@pytest.mark.parametrize("form", ["uint8", "bool", "big", "fortran", "reversed", "mapped", "lists"])
def test_any_array_form_gives_the_same_value(call, form, tmp_path):
    x = np.random.default_rng(0).integers(256, size=(3, 4, 3))
    np.save(tmp_path / "x.npy", x)
    argument = {
        "uint8": x.astype(np.uint8),
        "bool": x > 99,
        "big": x << 50,
        "fortran": np.asfortranarray(x, ">f8"),
        "reversed": (1.0 * x)[::-1, :, ::-1],
        "mapped": np.load(tmp_path / "x.npy", mmap_mode="r"),
        "lists": x.tolist(),
    }[form]
    before = np.array(argument, float)
    result = call(argument)
    assert (
        result.dtype == float
        and compute_relative_error(result, before) < 1e-11
        and (argument == before).all()
    )


@parametrize_calls({name: call for name, call in ARRAY_CALLS.items() if name != "cross"})
@pytest.mark.parametrize("kind, words", [(str, "strings"), (object, "objects")])
def test_a_non_numeric_array_is_refused(call, kind, words):
    with pytest.raises(tnet.TnetError, match=words):
        call(np.ones((2, 2, 2)).astype(kind))


@parametrize_calls(
    {name: call for name, call in ARRAY_CALLS.items() if name not in ("cross", "fit")}
)
def test_a_masked_array_is_refused(call):
    with pytest.raises(tnet.TnetError, match="masked"):
        call(np.ma.masked_less(draw_gaussian(np.random.default_rng(0), (2, 2, 2)), 0))


@pytest.mark.parametrize(
    "name", [n for n in tnet.__all__ if n[0].islower() and callable(getattr(tnet, n))]
)
@pytest.mark.parametrize("wrong", [None, "text", 3.5], ids=repr)
def test_a_wrong_first_argument_is_a_tnet_error(name, wrong, tmp_path):
    call = getattr(tnet, name)
    required = [p for p in inspect.signature(call).parameters.values() if p.default is p.empty]
    required = [p for p in required if p.kind != p.VAR_KEYWORD]
    if required and name not in ("save", "load"):
        with pytest.raises(tnet.TnetError):
            call(*[wrong] * len(required))
