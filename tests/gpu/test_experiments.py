"""Every experiment's simulated screen gives the same tables on either device, twice, and in small blocks."""

import inspect
from dataclasses import fields
from functools import cache

import pandas as pd
import pytest

import hcs_torch
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.experiments.scudo.simulate import patients

# As docs/python.md lists them: the first arguments, and the tables to look at first.
PROMISED = {
    "count": ("input library", "counts samples"),
    "plates": ("input layout", "scores plates"),
    "doses": ("input layout", "curves plates"),
    "profiles": ("input layout", "activity neighbours profiles"),
    "mram": ("input layout training", "evaluation hits weights"),
    "hitselect": ("input control treated", "genes samples"),
    "scudo": ("input labels test", "evaluation predictions"),
    "llda": ("input annotations", "topic_genes experiments"),
    "phenotypes": ("input layout", "treatments signatures edges"),
    "images": ("input layout", "wells cells"),
    "context": ("input gene_sets networks", "term_clusters steiner_edges"),
}


def run(name, **settings):
    return getattr(hcs_torch, name)(progress=False, **settings)


@cache
def first_run(name, device):
    return run(name, device=device)


def assert_same(found, expected, **tolerance):
    assert found.tables().keys() == expected.tables().keys()
    for name, table in expected.tables().items():
        actual = getattr(found, name)
        if {"treatment", "neighbour", "similarity"} <= set(table) and "rtol" in tolerance:
            actual = with_ties_as_in(table, actual)
        if name == "genes" and "training_set" in table and "rtol" in tolerance:
            actual = with_tied_genes_as_in(table, actual)
        pd.testing.assert_frame_equal(actual, table, obj=name, **tolerance)


def with_tied_genes_as_in(expected, found):
    """M-RAM's ranking, in the ``expected`` order wherever scores are equal but for float32's rounding."""
    reordered = expected[["training_set", "gene"]].merge(found, how="left")
    tied = (reordered["score"] - found["score"]).abs() < 1e-5
    return reordered.assign(rank=reordered["rank"].mask(tied, found["rank"]))


def with_ties_as_in(expected, found):
    """``found``, with the ``expected`` neighbour wherever the two are equally similar but for float32's rounding."""
    pair = ["treatment", "neighbour"]
    on_cpu = found[pair].merge(expected, on=pair, how="left")["similarity"].to_numpy()
    tied = abs(on_cpu - expected["similarity"].to_numpy()) < 1e-5
    return found.assign(neighbour=found["neighbour"].mask(tied, expected["neighbour"]))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_second_run_is_identical(name, device):
    assert_same(run(name, device=device), first_run(name, device), check_exact=True)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_device_and_a_small_cap_change_nothing(name, device):
    """Names, ranks and calls are the same; numbers differ by rounding."""
    assert_same(run(name, device=device, block_mb=2), first_run(name, "cpu"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_function_and_its_result_are_as_documented(name):
    arguments, first = map(str.split, PROMISED[name])
    parameters = inspect.signature(getattr(hcs_torch, name)).parameters
    assert [key for key, one in parameters.items() if one.kind is not one.KEYWORD_ONLY] == arguments
    assert parameters.keys() == {key.name for key in fields(EXPERIMENTS[name])}

    result = first_run(name, "cpu")
    assert all(len(getattr(result, table)) for table in first)
    assert result.tables().keys() >= set(first)
    assert all(getattr(result, key) is table for key, table in result.tables().items())
    ledger = result.ledger
    assert len(result.checks) >= 2
    assert result.checks["status"].isin(["pass", "warn", "fail"]).all()
    assert ledger.device.startswith("cpu")
    assert ledger.seconds.keys() > {"import"}
    assert all(isinstance(note, str) for note in ledger.notes)
    assert all(entry.kind and entry.reason and entry.items for entry in ledger.left_out)


def test_the_table_of_a_step_that_did_not_run_is_empty():
    result = run("scudo", input=patients().train)
    for table in ("predictions", "test_distances"):
        assert getattr(result, table).empty
        assert table not in result.tables()
