from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, llda
from hcs_torch.experiments.llda.simulate import compendium


def test_the_models_own_experiments_land_where_they_were(truth, fit, tmp_path, device):
    result = fit(truth.scores, truth.annotations, label_weight=1, out=tmp_path, device=device)
    shuffled = truth.scores.sample(frac=1, random_state=0).rename(index=str.lower)
    placed = llda(shuffled, model=tmp_path, device=device)
    np.testing.assert_allclose(placed.experiment_topics["share"], result.experiment_topics["share"], atol=2e-3)
    np.testing.assert_allclose(placed.experiments["unexplained"], result.experiments["unexplained"], atol=2e-3)
    pd.testing.assert_frame_equal(placed.topic_genes, result.topic_genes)
    pd.testing.assert_frame_equal(placed.experiments, llda(shuffled, model=result, device=device).experiments)


def test_a_known_mechanism_is_placed_and_a_new_one_is_not_explained(fit, device):
    truth = compendium(mechanisms=4, genes=1500)
    new, known = truth.mechanism.index[truth.mechanism == "mechanism 4"], ["drug05_rep1", "drug05_rep2", "drug05_rep3"]
    model = fit(truth.scores.drop(columns=[*new, *known]))
    placed = llda(truth.scores[[*known, *new]], model=model, device=device).experiments.set_index("experiment")
    assert set(truth.mechanism[placed.loc[known, "nearest"]]) == {"mechanism 2"}
    assert placed.loc[known, "unexplained"].max() < 0.2
    assert placed.loc[new, "unexplained"].min() > 0.6
    assert placed.index[placed["novel"]].tolist() == new.tolist()
    assert (placed["outside"] <= placed["unexplained"] + 1e-6).all()


def test_a_new_compound_is_read_as_the_models_were(truth, fit):
    model = fit(-truth.scores, cutoff=-1.2, scale="paper")
    resistant = (5 * truth.scores["drug01_rep2"].clip(lower=0) - truth.scores["drug06_rep1"]).to_frame("new")
    placed = llda(resistant, model=model)
    assert placed.recipe == model.recipe
    assert truth.mechanism[placed.experiments["nearest"].item()] == "mechanism 3"


@pytest.mark.parametrize("hits", [0, 1])
def test_a_compound_that_cannot_be_placed(truth, result, tmp_path, hits):
    scores = truth.scores[[truth.inert]].copy()
    scores.loc["UNSEEN"] = 9.0 * hits
    placed = llda(scores, model=result, out=tmp_path)
    assert placed.experiment_topics.empty or hits
    assert placed.experiments["novel"].tolist() == [hits == 1]


def test_refusals(truth, result, tmp_path):
    (tmp_path / "model.safetensors").write_text("no model")
    for scores, settings, message in (
        (truth.scores.rename(index="x{}".format), {"model": result}, "none of the model's genes"),
        (truth.scores, {"model": result, "topics": 4}, "topics cannot be set with model"),
        (truth.scores, {"model": result.topics}, "model must be a path"),
        (truth.scores, {"model": tmp_path}, "not a saved model"),
    ):
        with pytest.raises(InputError, match=message):
            llda(scores, **settings)


def test_a_model_of_format_1_still_opens():
    scores = pd.DataFrame({"new": [0, 0, 30, 10, 0, 0, 0, 10]}, [*"ABCDEFGH"])
    placed = llda(scores, model=Path(__file__).with_name("model_v1.safetensors"))
    row = placed.experiments.iloc[0]
    assert (row["nearest"][:5], row["function"]) == ("azole", "sterol")
    assert row["outside"] == pytest.approx(0.2)
    assert pd.isna(row["chance"])


@pytest.mark.parametrize("version", [2, 3])
def test_a_model_of_a_later_format_still_opens(version):
    scores = pd.DataFrame({"new": np.eye(40)[2:5].sum(0), "unlike": np.eye(40)[30:33].sum(0)}).add_prefix("G", axis=0)
    placed = llda(10 * scores, model=Path(__file__).with_name(f"model_v{version}.safetensors")).experiments
    assert placed["nearest"].fillna("").str[:5].tolist() == ["azole", ""]
    assert placed["function"][0] == "sterol"
