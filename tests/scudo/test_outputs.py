"""The files that a run writes, and saved models of every format."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, scudo
from hcs_torch.io.model import save_model
from tests.scudo.conftest import QUICK, SAVED


def test_a_run_writes_the_public_tables_and_a_model(command, files, expected):
    status, said, _ = command(*QUICK, "input=train.tsv", "labels=labels.csv", "test=test.csv", "out=out")
    assert status == 0
    assert "Cross-validated: " in said
    distances, edges = pd.read_csv("out/distances.csv", index_col="sample"), pd.read_csv("out/edges.csv")
    assert list(distances) == list(distances.index) == [f"P{number:02}" for number in range(1, 31)]
    assert edges["distance"].tolist() == [distances.loc[a, b] for a, b in edges[["source", "target"]].to_numpy()]
    graph = nx.read_graphml("out/map.graphml")
    assert (len(graph), sorted(graph.edges(data="distance"))) == (30, sorted(edges.itertuples(index=False)))
    assert pd.read_csv("out/test_signatures.csv").shape == (24, 14)
    for number, model in enumerate([("model=out", "input=test.csv"), ("model=out/model.safetensors", "test=test.csv")]):
        assert command("experiment=scudo", "report=false", *model, "labels=labels.csv", f"out={number}")[0] == 0
        pd.testing.assert_frame_equal(pd.read_csv(f"{number}/predictions.csv").fillna(""), expected, check_dtype=False)
        assert Path(f"{number}/evaluation.csv").read_text() == Path("out/evaluation.csv").read_text()
        assert not json.loads(Path(f"{number}/run.json").read_text())["simulated"]


def test_a_model_of_format_1_still_classifies(device):
    new = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [7.0, 5, 4, 3, 2, 1]}, list("abcdef"))
    result = scudo(new, model=SAVED, device=device)
    assert result.predictions["predicted"].tolist() == ["rising", "falling"]
    assert result.evaluation.loc[0, "right"] == 6
    assert result.predictions["confidence"].isna().all()
    assert not result.predictions["status"].any()


def test_a_model_of_format_2_keeps_its_levelling(device):
    new = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [7.0, 5, 4, 3, 2, 1]}, list("abcdef"))
    result = scudo(new, model=SAVED.with_name("model_v2.safetensors"), device=device)
    assert result.predictions["predicted"].tolist() == ["rising", "falling"]
    np.testing.assert_allclose(result.model.lifts.cpu(), [0.104167, 0.0], atol=1e-6)


def test_a_model_of_format_3_keeps_its_confidence(device):
    rising = np.arange(16.0)
    new = pd.DataFrame({"x": rising, "y": -rising, "z": rising * 7 % 16}, list("abcdefghijklmnop"))
    calls = scudo(new, model=SAVED.with_name("model_v3.safetensors"), device=device).predictions
    assert calls["predicted"].tolist() == ["rising", "falling", ""]
    assert calls["status"].tolist() == ["sure", "sure", "unlike"]
    np.testing.assert_allclose(calls["confidence"], [0.952999, 0.954534, 0.0], atol=1e-6)


def test_a_crowded_graph_keeps_the_shortest_edges(cohort, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("hcs_torch.experiments.scudo.run.MOST_GRAPH_EDGES", 50)
    monkeypatch.setattr("hcs_torch.experiments.scudo.method.maps.NEIGHBOURS", 2)
    result = scudo(cohort.train, cohort.labels, out=tmp_path, report=False, **quick)
    kept = set(nx.read_graphml(tmp_path / "map.graphml").edges)
    assert 20 < len(kept) <= 60
    assert kept < set(result.edges[["source", "target"]].itertuples(index=False, name=None))
    assert "edges.csv has all 109" in result.ledger.notes[-1]


def test_a_newer_model_is_refused(cohort, tmp_path):
    save_model(tmp_path / "model.safetensors", "scudo", 99, {}, {})
    with pytest.raises(InputError, match="upgrade hcs_torch"):
        scudo(cohort.test, model=tmp_path)
