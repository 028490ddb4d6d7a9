import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, plates
from hcs_torch.experiments.plates.simulate import plate_screen

SITE = str.maketrans("ACGU", "TGCA")


@pytest.fixture(scope="module")
def truth():
    return plate_screen()


@pytest.fixture(scope="module")
def result(truth, device):
    return plates(truth.wells, device=device)


def test_planted_hits_and_toxic_seeds_are_found(truth, result):
    called = set(zip(result.hits["treatment"], result.hits["feature"], strict=True))
    planted = {(gene, feature) for feature, genes in truth.hits.items() for gene in genes}
    assert len(called & planted) >= 28
    assert len(called - planted) <= 2
    assert sorted(result.seeds["seed"][: len(truth.toxic_seeds)]) == truth.toxic_seeds
    assert set(result.checks["status"]) == {"pass"}


def test_the_fdr_holds_with_heavy_tails_edges_and_gradients():
    truth = plate_screen(genes=1472, reagents=1, features=12, hits=40, effect=8, position=4, tail_df=4, sequences=False)
    hits = plates(truth.wells).hits
    planted = np.array(
        [gene in truth.hits[name] for gene, name in zip(hits["treatment"], hits["feature"], strict=True)]
    )
    assert planted.mean() >= 0.95
    assert planted.sum() >= 0.75 * 12 * 40


def test_the_columns_of_the_scores_agree(truth, result):
    scores = result.scores
    assert len(scores) == len(scores.drop_duplicates(["treatment", "feature"])) == 920
    assert ((scores["effect"] > 0) == (scores["direction"] == "high")).all()
    for _, ranking in scores.groupby(["feature", "direction"]):
        assert ranking["rank"].tolist() == list(range(1, len(ranking) + 1))
        assert (np.diff(ranking["p"]) > -1e-6).all()
    means = result.wells.groupby("gene")["reporter"].mean()
    reporter = scores.query("feature == 'reporter'")
    np.testing.assert_allclose(reporter["robust_z"], means[reporter["treatment"]], atol=1e-5)
    assert len(plates(truth.wells, fdr=1).hits) == 920


def test_row_order_blocks_and_the_strand_change_nothing(truth, result):
    wells = truth.wells.sample(frac=1, random_state=0)
    wells["oligo text"] = [guide and guide[::-1].translate(SITE) + "dTdT" for guide in wells.pop("sequence")]
    again = plates(wells, columns={"sequence": "oligo text"}, strand="passenger", block_mb=0.1, device="cpu")
    pd.testing.assert_frame_equal(again.hits, result.hits, rtol=1e-3)


@pytest.mark.parametrize("name", ["Sense Sequence", "Passenger"])
def test_a_passenger_strand_is_known_by_its_name(truth, result, name):
    passengers = [guide and guide[::-1].translate(SITE) for guide in truth.wells["sequence"]]
    again = plates(truth.wells.drop(columns="sequence").assign(**{name: passengers}))
    assert sorted(again.seeds["seed"][: len(truth.toxic_seeds)]) == truth.toxic_seeds
    assert set(again.hits["treatment"]) == set(result.hits["treatment"])


def test_sequences_under_another_name_are_pointed_out(truth):
    unread = plates(truth.wells.rename(columns={"sequence": "Target Sequence"}))
    assert unread.seeds.empty
    assert any("no seed effect was corrected" in note for note in unread.ledger.notes)


def test_one_well_a_treatment_is_scored_but_unconfirmed():
    result = plates(plate_screen(reagents=1, replicates=1, sequences=False).wells)
    assert result.scores["unconfirmed"].all()
    assert result.scores[["rank", "p", "fdr"]].notna().all(axis=None)
    assert result.checks.set_index("name")["status"]["Confirmation"] == "warn"


def test_rows_that_repeat_a_value_are_one_pool(truth):
    rows = truth.wells.query("role == 'sample' and replicate == 1")[["gene", "sequence", "viability"]]
    result = plates(rows.assign(viability=rows.groupby("gene")["viability"].transform("mean")))
    assert set(result.scores["wells"]) == {1}
    assert result.seeds["reagents"].sum() == len(rows)


def test_the_transcript_behind_toxic_seeds_is_found(truth, tmp_path, device):
    rng = np.random.default_rng(0)
    transcripts = {f"random{at}": "".join(rng.choice(list("ACGT"), 800)) for at in range(200)}
    transcripts["planted"] = "ccg".join(seed[::-1].translate(SITE) for seed in truth.toxic_seeds)
    path = tmp_path / "utrs.fa"
    path.write_bytes(
        "".join(f">{name} 3' UTR\r\n{x[:30]}\r\n{x[30:]}\r\n\r\n" for name, x in transcripts.items()).encode()
    )
    found = plates(truth.wells, transcripts=path, device=device).offtargets.query("fdr <= 0.05")
    assert found[["transcript", "feature", "direction"]].to_numpy().tolist() == [["planted", "viability", "low"]]


@pytest.mark.parametrize(
    ("text", "drop", "message"),
    [
        ("ACGT\n", [], "not a FASTA"),
        (">p\nMKLVWEER\n", [], "no nucleotide"),
        (">t\nACGT\n", ["sequence"], "columns.sequence"),
    ],
)
def test_transcripts_that_cannot_be_used_are_refused(truth, tmp_path, text, drop, message):
    (tmp_path / "t.fa").write_text(text)
    with pytest.raises(InputError, match=message):
        plates(truth.wells.drop(columns=drop), transcripts=tmp_path / "t.fa")


@pytest.mark.browser
def test_the_report_has_a_card_for_every_treatment(read_report, tmp_path):
    plates(out=tmp_path)
    report = read_report(tmp_path)
    assert "GENE007_2" in report.look_up("GENE007")
    seed = pd.read_csv(tmp_path / "seeds.csv")["seed"][0]
    assert "GENE" in report.look_up(seed)
    report.assert_readable("GENE007")


def test_kcviab_finds_its_essential_genes_and_not_its_rim(data):
    result = plates(data / "arrayed/kcviab")
    essential = pd.read_csv(data / "arrayed/reference/kcviab_essential.csv")["gene"]
    low = result.scores[result.scores["treatment"].isin(essential)].query("direction == 'low'")
    assert (low["rank"] <= 200).sum() >= 52
    assert (low["fdr"] <= 0.05).sum() >= 76
    highest = result.scores.query("direction == 'high' and rank <= 200")["treatment"]
    assert result.wells["well"][result.wells["gene"].isin(highest)].str.contains("^[AP]|01|24").mean() <= 0.3


def test_the_qiagen_screen_loses_its_seed_effects(data):
    qiagen, dharmacon = (pd.read_csv(data / f"arrayed/seeds/uuk_{name}.csv.gz") for name in ("qiagen", "dharmacon"))
    effect = plates(qiagen).scores.astype({"treatment": int}).set_index("treatment")["effect"]
    seed = qiagen["sequence"].str[1:8]
    of_seed, of_gene = (qiagen["score"].groupby(keys) for keys in (seed, [seed, qiagen["gene"]]))
    mates = (of_seed.transform("sum") - of_gene.transform("sum")) / (
        of_seed.transform("size") - of_gene.transform("size")
    )
    assert abs(effect.corr(mates.groupby(qiagen["gene"]).mean())) <= 0.15
    assert effect.corr(dharmacon.groupby("gene")["score"].mean()) >= 0.098
