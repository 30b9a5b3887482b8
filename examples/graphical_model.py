"""The partition function of a graphical model in the UAI format: a network full of hyperedges.

Usage: python examples/graphical_model.py [MODEL.uai]. Evidence is read from MODEL.uai.evid.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tnet
from tnet.errors import FileFormatError

TRIANGLE = "MARKOV 3  2 2 2  3  2 0 1  2 1 2  2 0 2  4 2 1 1 2  4 2 1 1 2  4 2 1 1 2"


def read_token(tokens: Iterator[str], description: str) -> str:
    if (token := next(tokens, None)) is None:
        raise ValueError(f"The file ends before {description}.")
    return token


def read_integer(tokens: Iterator[str], description: str, stop: float = math.inf) -> int:
    token = read_token(tokens, description)
    if not token.isdecimal() or int(token) >= stop:
        raise ValueError(f"Expected an integer in [0, {stop}) as {description}, got {token!r}.")
    return int(token)


def read_table(tokens: Iterator[str], shape: list[int], factor: int) -> np.ndarray:
    count = read_integer(tokens, f"the entry count of factor {factor}")
    if count != math.prod(shape):
        raise ValueError(f"Factor {factor} has {count} entries, but its scope has shape {shape}.")
    description = f"the last entry of factor {factor}"
    table = np.array([read_token(tokens, description) for _ in range(count)], float)
    if (invalid := table[~np.isfinite(table) | (table < 0)]).size:
        raise ValueError(
            f"Factor {factor} has the entry {invalid[0]}; expected a finite weight ≥ 0."
        )
    return table.reshape(shape)


def parse_model(text: str) -> tnet.Network:
    """One node for each factor and one summed label, `xk`, for each variable k."""
    tokens = iter(text.split())
    header = read_token(tokens, "the header, MARKOV or BAYES")
    if header.upper() not in ("MARKOV", "BAYES"):  # Conditional probabilities are factors too.
        raise ValueError(f"Expected the header MARKOV or BAYES, got {header!r}.")
    variable_count = read_integer(tokens, "the variable count")
    sizes = [read_integer(tokens, f"the size of variable {v}") for v in range(variable_count)]
    scopes = []
    for k in range(read_integer(tokens, "the factor count")):
        length = read_integer(tokens, f"the scope length of factor {k}")
        description = f"a variable of factor {k}"
        scopes.append([read_integer(tokens, description, variable_count) for _ in range(length)])
    nodes = {
        f"f{k}": (read_table(tokens, [sizes[v] for v in scope], k), [f"x{v}" for v in scope])
        for k, scope in enumerate(scopes)
    }
    if (extra := next(tokens, None)) is not None:
        raise ValueError(
            f"Expected the end of the file after {len(scopes)} factors, got {extra!r}."
        )
    # A variable that no factor reads still multiplies the sum by its number of values.
    unread = set(range(variable_count)).difference(*scopes)
    nodes |= {f"u{v}": (np.ones(sizes[v]), [f"x{v}"]) for v in sorted(unread)}
    return tnet.Network(nodes, outputs=[])


def parse_evidence(text: str) -> dict[str, int]:
    """The observed value by label, from a count and that many (variable, value) pairs.

    A sample count of 1 may come first.
    """
    rows = [row for line in text.splitlines() if (row := line.split())]
    if len(rows) > 2 and rows[0] == [str(len(rows) - 1)] and all(len(row) % 2 for row in rows):
        raise ValueError(f"The file has {len(rows) - 1} samples. Keep one, and set the count to 1.")
    words = text.split() or ["0"]
    has_sample_count = words[0] == "1" and len(words) % 2 == 0  # One sample has an odd length.
    tokens = iter(words[has_sample_count:])
    observed: dict[str, int] = {}
    for k in range(read_integer(tokens, "the observation count")):
        variable = read_integer(tokens, f"the variable of observation {k}")
        value = read_integer(tokens, f"the value of variable {variable}")
        if observed.setdefault(f"x{variable}", value) != value:
            raise ValueError(f"Variable {variable} is observed with two different values.")
    if (extra := next(tokens, None)) is not None:
        raise ValueError(f"Expected the end of the file after the observations, got {extra!r}.")
    return observed


def read_uai(model: str, evidence: str = "0") -> tnet.Network:
    """The network of a model's text, with the observed variables fixed."""
    return parse_model(model).select(parse_evidence(evidence))


@contextmanager
def report_errors_in(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FileFormatError(f"{path}: {error}") from error


def load_uai(path: Path) -> tnet.Network:
    """Like `read_uai`, from a model file and its evidence file, if that exists."""
    with report_errors_in(path):
        net = parse_model(path.read_text("utf-8-sig"))
    evidence_path = path.with_name(path.name + ".evid")
    if not evidence_path.exists():
        return net
    with report_errors_in(evidence_path):
        return net.select(parse_evidence(evidence_path.read_text("utf-8-sig")))


if __name__ == "__main__":
    try:
        net = load_uai(Path(sys.argv[1])) if len(sys.argv) > 1 else read_uai(TRIANGLE)
    except (FileFormatError, OSError) as error:
        sys.exit(str(error))
    print(tnet.plan(net))
    print(f"log10 Z = {tnet.contract_scaled(net).log10():.8f}")
