"""Round trips through files, and the errors that invalid files raise."""

import copy
import errno
import io
import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    build_hypergraph,
    build_train,
    compute_relative_error,
    contract_with_einsum,
    dtypes,
    seeds,
)
from sklearn.datasets import load_iris

import tnet
from tnet.learn import TensorNetworkClassifier, TensorNetworkRegressor

FIXTURE_DIRECTORY = Path(__file__).parent
VALID_CONTENT = (FIXTURE_DIRECTORY / "network_v1.npz").read_bytes()
X, Y = load_iris(return_X_y=True)

MAX_LOAD_BYTES = 5e6
"""The memory that loading any corruption of the small valid file may take."""

byte_changes = st.dictionaries(
    st.integers(0, len(VALID_CONTENT) - 1), st.integers(0, 255), max_size=4
)
json_values = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["i", "B", "array", ""]),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.just("array"), items),
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "net.tnet"


def assert_bit_identical(expected, actual):
    assert actual.outputs == expected.outputs
    assert actual.exponent == expected.exponent
    assert actual.center == expected.center
    assert list(actual.nodes) == list(expected.nodes)
    for name, expected_node in expected.nodes.items():
        node = actual.nodes[name]
        assert node.labels == expected_node.labels
        assert node.pos == expected_node.pos
        assert node.isometry == expected_node.isometry
        assert node.array.dtype == expected_node.array.dtype
        assert node.array.tobytes() == expected_node.array.tobytes()
        assert not node.array.flags.writeable


def make_copies(subject, path):
    """Return `subject` after a round trip through a file, through pickle and through deepcopy."""
    tnet.save(path, subject)
    return [tnet.load(path), pickle.loads(pickle.dumps(subject)), copy.deepcopy(subject)]


def to_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def replace_member(name, content):
    """Return the valid file with other content in one member."""
    source = zipfile.ZipFile(io.BytesIO(VALID_CONTENT))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for member in source.namelist():
            target.writestr(member, content if member == f"{name}.npy" else source.read(member))
    return buffer.getvalue()


def read_valid_header():
    return json.loads(np.load(io.BytesIO(VALID_CONTENT))["header"].tobytes())


def replace_header(header):
    return replace_member("header", to_npy(np.frombuffer(json.dumps(header).encode(), np.uint8)))


def assert_loads_or_raises_in_bounded_memory(path, content):
    path.write_bytes(content)
    tracemalloc.start()
    try:
        assert isinstance(tnet.load(path), tnet.Network)
    except tnet.TnetError:
        pass
    finally:
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak_bytes < MAX_LOAD_BYTES


@given(rng=seeds, dtype=dtypes)
def test_a_round_trip_is_bit_identical(path, rng, dtype):
    scaled_train = build_train(3, 2, 2, dtype=np.float32) * 10**400
    for net in (build_hypergraph(rng, dtype), tnet.orthogonalize(scaled_train, "G1")):
        for other in make_copies(net, path):
            assert_bit_identical(net, other)


def test_a_network_of_version_1_loads():
    net = tnet.load(FIXTURE_DIRECTORY / "network_v1.npz")
    assert net.outputs == ("k", "i")
    assert net.nodes["α"].pos == (1.0, 2.0)
    assert net.center == "B"
    mantissa = tnet.contract_scaled(net).align_mantissa(5000)
    assert compute_relative_error(mantissa, np.array([[3, 1], [4j, 2j]])) < 1e-15


def test_a_classifier_of_version_1_loads():
    classifier = tnet.load(FIXTURE_DIRECTORY / "classifier_v1.npz")
    assert classifier.score(X, np.array(list("abc"))[Y]) > 0.95


def test_a_network_saved_by_another_process_joins_a_new_network(path):
    code = f"import tnet; tnet.save({str(path)!r}, tnet.random(tnet.patterns.chain(3), 2, 2, 0))"
    subprocess.run([sys.executable, "-c", code], check=True)
    loaded = tnet.load(path)
    assert_bit_identical(build_train(3, 2, 2), loaded)
    other = build_train(3, 2, 2, seed=1)
    expected = np.sum(contract_with_einsum(loaded) * contract_with_einsum(other))
    assert tnet.contract(tnet.join(loaded, other)) == pytest.approx(expected)


@pytest.mark.parametrize("pattern", [None, tnet.patterns.convolution((2, 2), 1)])
def test_copies_of_estimators_predict_identically_and_resume_training(path, pattern):
    x = pd.DataFrame(X, columns=list("abcd"))
    for estimator in (
        TensorNetworkClassifier(pattern, n_sweeps=1).fit(x, pd.Series(list("abc"))[Y]),
        TensorNetworkRegressor(pattern, {"r0": 2, "r1": 2, "r2": 3}, degree=1).fit(x, np.c_[Y, Y]),
    ):
        predictions = estimator.predict(x)
        for other in make_copies(estimator, path):
            assert (other.predict(x) == predictions).all()
            assert other.history_ == estimator.history_
            other.set_params(warm_start=True).fit(x, predictions)
            assert other.max_rank == estimator.max_rank


def test_a_failed_save_leaves_the_existing_file_unchanged(tmp_path, monkeypatch):
    def map_features(column):
        return np.stack([column**0, column], -1)

    def write_partially(file, **members):
        file.write(b"PK")
        raise OSError(errno.EIO, "Input/output error")

    path = tmp_path / "old"
    path.write_bytes(VALID_CONTENT)
    with_function = TensorNetworkClassifier(feature_map=map_features).fit(X, Y)
    for subject in (with_function, TensorNetworkClassifier(), "text"):
        with pytest.raises(tnet.TnetError):
            tnet.save(path, subject)
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(OSError):
        tnet.save(path, build_train(2, 2, 2))
    assert path.read_bytes() == VALID_CONTENT
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "content, message",
    [
        (VALID_CONTENT[:-40], "cut short"),
        (b"", "not a tnet file"),
        (to_npy(np.ones(3)), "not a tnet file"),
        (pickle.dumps(print), "a pickle"),
        (replace_member("0", to_npy(np.array([print]))), "pickled objects"),
        (replace_header(read_valid_header() | {"version": 2}), "version 2"),
        (replace_header(read_valid_header() | {"content": {"system": "true"}}), "does not know"),
        (replace_member("0", to_npy(np.ones(10**4))[:200]), "do not fill"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_error_for_an_invalid_file_names_the_cause(path, content, message):
    path.write_bytes(content)
    with pytest.raises(tnet.errors.FileFormatError, match=message):
        tnet.load(path)


@given(changes=byte_changes)
def test_fuzzed_bytes_load_or_raise(path, changes):
    content = bytes(changes.get(k, byte) for k, byte in enumerate(VALID_CONTENT))
    assert_loads_or_raises_in_bounded_memory(path, content)


@given(rng=seeds, value=json_values)
def test_fuzzed_headers_load_or_raise(path, rng, value):
    header = read_valid_header()
    container = header
    while True:
        keys = list(container) if isinstance(container, dict) else range(len(container))
        key = keys[rng.integers(len(keys))]
        if not isinstance(container[key], dict | list) or rng.random() < 0.2:
            break
        container = container[key]
    container[key] = value
    assert_loads_or_raises_in_bounded_memory(path, replace_header(header))
