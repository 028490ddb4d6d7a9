import numpy as np

from benchmarks.llda.jobs import FUNCTIONS, GIAEVER, PARSONS
from benchmarks.llda.quality import by_shares, marker_ranks, placing, study, topic_shares
from hcs_torch import llda


def test_giaever_as_published(data, device):
    scores, functions, known = study(GIAEVER)
    runs = [llda(data / GIAEVER, data / FUNCTIONS, topics=9, device=device)]
    runs += [llda(scores, functions, topics=9, seed=seed, device=device) for seed in range(1, 8)]
    assert sum(max(marker_ranks(result, known).values()) <= 15 for result in runs) >= 7
    assert np.mean([by_shares(topic_shares(result), known)["ARI"] for result in runs]) >= 0.60
    assert {"SET6", "MAL11"} <= set(runs[0].pleiotropic["gene"])
    topics = runs[0].topics
    assert set(topics.loc[topics["genes"].str.contains("NOP4"), "function"]) == {"transcription"}


def test_parsons(data, device):
    result = llda(data / PARSONS, data / FUNCTIONS, topics=20, device=device)
    assert (result.recipe.scores, result.recipe.sensitive) == ("signed", "high")
    assert by_shares(topic_shares(result), study(PARSONS)[2])["ARI"] > 0.4


def test_placing_drugs_that_were_left_out(data):
    drug, mechanism, _ = placing()
    assert drug["nearest in class"] >= 0.7
    assert drug["median unexplained"] < 0.4 < 0.6 < mechanism["median unexplained"]
