"""LiteRT computes some operators in place, and can overwrite a tensor that is still to be read."""

import random

import numpy as np
import pytest

from core.formats.tflite.shared_memory import TfliteEditHooks
from tests.support import tflite_oracle as oracle
from tests.support.tflite_models import Net

SHAPE = [2, 3]
X = np.float32([[1, -2, 3], [-4, 5, 6]]) / 8


def scaled_and_shifted(first="ADD"):
    """Aligning the ranks makes the MUL read `t` through a RESHAPE, and the last ADD reads `t` after that."""
    net = Net()
    root = net.op("ABS", [net.input("x", SHAPE)], "root", SHAPE)
    t = net.op(first, [root, *([net.constant("one", np.ones(SHAPE))] if first != "TANH" else [])], "t", SHAPE)
    product = net.op("MUL", [t, net.constant("c", np.full([1, *SHAPE], 3))], "product", [1, *SHAPE])
    total = net.op("SUM", [product, net.constant("axis", [0], "int32")], "total", SHAPE, options="ReducerOptions")
    return net.finish(net.op("ADD", [total, t], "y", SHAPE))


@pytest.fixture
def without_safeguards(monkeypatch):
    monkeypatch.setattr(TfliteEditHooks, "safeguards", lambda *_: iter(()))


def test_a_tensor_that_would_be_overwritten_gets_a_twin(rewrite):
    result = rewrite.checked(scaled_and_shifted())
    assert [change.added for change in result.changes("safeguard")] == [["t/Twin"]]
    assert result.ops["ADD"] == 3
    oracle.assert_same_results(result.source, result.path, X)


def test_a_tensor_with_a_buffer_of_its_own_needs_none(rewrite):
    result = rewrite.checked(scaled_and_shifted("TANH"))
    assert result.ops["RESHAPE"] == 1 and result.changes("safeguard") == []
    oracle.assert_same_results(result.source, result.path, X)


@pytest.mark.usefixtures("without_safeguards")
def test_the_verifier_finds_an_overwritten_tensor(rewrite):
    model = scaled_and_shifted()
    assert not np.allclose(oracle.run(model, X), oracle.run(rewrite.unverified(model).path, X))
    result = rewrite(model)
    assert "no inner tensor watched" in result.report.withdrawn[0].reason
    oracle.assert_same_results(model, result.path, X)


def test_a_change_is_withdrawn_if_keep_forbids_its_safeguard(rewrite):
    result = rewrite(scaled_and_shifted(), keep=["Reshape_for*"])
    assert result.changes("safeguard") == [] and result.withdrawn
    oracle.assert_same_results(result.source, result.path, X)


def tangle(seed):
    """Views and operators that work in place. Also gives the right result."""
    chance, net = random.Random(seed), Net()
    shape, axis = net.constant("shape", SHAPE, "int32"), net.constant("axis", 0, "int32")
    known = [(net.op("ABS", [net.input("x", SHAPE)], "root", SHAPE), np.abs(X))]
    for step in range(12):
        (a, left), (b, right), name = chance.choice(known[-3:]), chance.choice(known), f"t{step}"
        op = chance.choice(["RESHAPE", "RESHAPE", "RESHAPE", "SQUEEZE", "SOFTMAX", "NEG", "ADD", "SUB", "MUL"])
        if op == "RESHAPE":
            known.append((net.op(op, [a, shape], name, SHAPE), left))
        elif op == "SQUEEZE":
            known.append((net.op(op, [net.op("EXPAND_DIMS", [a, axis], f"{name}/1", [1, *SHAPE])], name, SHAPE), left))
        elif op == "SOFTMAX":
            known.append((net.op(op, [a], name, SHAPE, beta=1.0), np.exp(left) / np.exp(left).sum(1, keepdims=True)))
        elif op == "NEG":
            known.append((net.op(op, [a], name, SHAPE), -left))
        else:
            known.append(
                (
                    net.op(op, [a, b], name, SHAPE),
                    {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[op](left, right),
                )
            )
    read = {index for operator in net.graph.operators for index in operator.inputs}
    ends = [(index, array) for index, array in known if index not in read]
    joined = net.op("CONCATENATION", [index for index, _ in ends], "y", [2 * len(ends), 3], axis=0)
    net.op("ABS", [joined], "dead", [2 * len(ends), 3])  # So that there is a change.
    return net.finish(joined), np.concatenate([array for _, array in ends])


def test_no_tangle_of_views_is_miscomputed_once_it_is_changed(rewrite):
    miscomputed_as_it_came = 0
    for seed in range(150):
        model, right = tangle(seed)
        miscomputed_as_it_came += not np.allclose(oracle.run(model, X)[0], right, atol=1e-5)
        [actual] = oracle.run(rewrite.unverified(model, "remove-dead-nodes").path, X)
        np.testing.assert_allclose(actual, right, rtol=1e-5, atol=1e-5, err_msg=f"seed {seed}")
    assert miscomputed_as_it_came > 10
