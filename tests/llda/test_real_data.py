import pytest

from benchmarks.llda.jobs import FUNCTIONS, GIAEVER, PARSONS
from benchmarks.llda.quality import marker_ranks, placing, scored, study
from hcs_torch import llda


@pytest.mark.parametrize("topics", [(), 9])
def test_giaever_as_published(data, device, topics):
    result, known = (
        llda(data / GIAEVER, data / FUNCTIONS, topics=topics, neighbours=99, device=device),
        study(GIAEVER)[2],
    )
    found = scored(result, known)
    assert (found["same"] >= 59, found["another"] <= 4, found["other drug right"] >= 32) == (True, True, True)
    assert found["ARI"] >= 0.66
    assert max(marker_ranks(result, known).values()) <= 15
    assert {"SET6", "MAL11"} <= set(result.pleiotropic["gene"])
    assert set(result.topics.loc[result.topics["genes"].str.contains("NOP4"), "function"]) == {"transcription"}


@pytest.mark.parametrize("topics", [(), 20])
def test_parsons(data, device, topics):
    result = llda(data / PARSONS, data / FUNCTIONS, topics=topics, neighbours=99, device=device)
    assert (result.recipe.scores, result.recipe.sensitive) == ("signed", "high")
    found = scored(result, study(PARSONS)[2])
    assert (found["same"] >= 24, found["another"] <= 4, found["other drug right"] >= 25) == (True, True, True)
    assert found["ARI"] >= 0.6


def test_placing_drugs_that_were_left_out(data):
    drug, mechanism, _ = placing()
    assert drug["nearest in class"] >= 0.7
    assert drug["median unexplained"] < 0.4 < 0.6 < mechanism["median unexplained"]
