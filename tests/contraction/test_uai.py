"""The UAI reader of the graphical model example, against directly computed sums."""

import numpy as np
import pytest
from graphical_model import load_uai

import tnet

PRIOR = np.array([0.25, 0.75])
CONDITIONAL = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]])
MODEL = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.25 0.75\n\n6\n0.1 0.2 0.7\n0.5 0.3 0.2\n"


def write_and_load_model(directory, model, evidence):
    (directory / "model.uai").write_text(model, "utf-8")
    (directory / "model.uai.evid").write_text(evidence, "utf-8")
    return load_uai(directory / "model.uai")


@pytest.mark.parametrize("header", ["BAYES", "MARKOV", "\ufeffbayes"])
@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        *[(text, 1) for text in ("", "0", "1\n0\n")],
        *[(text, PRIOR @ CONDITIONAL[:, 2]) for text in ("1 1 2", "1\n1 2", "1\r\n1 1 2\r\n")],
        *[
            (text, PRIOR[1] * CONDITIONAL[1, 0])
            for text in ("2 0 1 1 0", "2\n0 1\n1 0", "1\n2 0 1 1 0", "1\n2\n0 1\n1 0")
        ],
    ],
)
def test_the_value_is_the_probability_of_the_evidence(header, evidence, expected, tmp_path):
    net = write_and_load_model(tmp_path, MODEL.replace("BAYES", header), evidence)
    assert tnet.contract(net) == pytest.approx(expected)


@pytest.mark.parametrize("token_count", range(len(MODEL.split())))
def test_a_truncated_model_raises_with_its_file_name(token_count, tmp_path):
    with pytest.raises(tnet.TnetError, match=r"model\.uai: The file ends before"):
        write_and_load_model(tmp_path, " ".join(MODEL.split()[:token_count]), "0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BAYES", "", "header"),
        ("2 0 1", "2 0 -1", "variable of factor 1"),
        ("2 0 1", "2 0 2", "variable of factor 1"),
        ("\n6\n", "\n5\n", "has 5 entries"),
        ("0.25", "0,25", "0,25"),
        ("0.25", "-0.25", "-0.25"),
        ("0.3 0.2", "0.3 0.2 9", "end of the file"),
    ],
)
def test_a_corrupt_model_raises_with_its_cause(old, new, message, tmp_path):
    with pytest.raises(tnet.TnetError, match=rf"model\.uai: .*{message}"):
        write_and_load_model(tmp_path, MODEL.replace(old, new), "0")


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ("2\n0\n1 1 1", "2 samples"),
        ("2 0 1", "ends before"),
        ("1 0 1 1 0", "end of the file"),
        ("2 0 1 0 0", "two different values"),
        ("1 0 -1", "'-1'"),
        ("1 0 2", "no index 2"),
        ("1 7 0", "'x7'"),
    ],
)
def test_invalid_evidence_raises_with_its_cause(evidence, message, tmp_path):
    with pytest.raises(tnet.TnetError, match=rf"model\.uai\.evid: .*{message}"):
        write_and_load_model(tmp_path, MODEL, evidence)
