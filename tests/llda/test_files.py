import json
from pathlib import Path

import pandas as pd
import pytest

from hcs_torch import InputError, llda
from hcs_torch.run.offers import MatrixOffer
from hcs_torch.run.result import Result

RUN = ("experiment=llda", "topics=3", "restarts=2", "report=false")


def test_the_command_writes_the_public_tables_and_a_model_that_places(command, truth, result):
    truth.scores.to_csv("scores.csv")
    Path("f.gmt").write_text("\n".join("\t".join([name, "", *genes]) for name, genes in truth.annotations.items()))
    status, said, _ = command(*RUN, "input=scores.csv", "annotations=f.gmt", "topics=2-4", "out=fit")
    assert status == 0
    assert "18 of 19 experiments fall into 3 topics" in said
    assert "1 experiment (no hit)" in said
    assert pd.read_csv("fit/mdl.csv")["chosen"].tolist() == [False, True, False]
    assert list(pd.read_csv("fit/topic_genes.csv")) == ["topic", "gene", "rank", "probability"]
    shares = pd.read_csv("fit/experiment_topics.csv")
    pd.testing.assert_frame_equal(shares, result.experiment_topics, check_dtype=False, atol=1e-3)

    truth.scores[["drug03_rep1"]].to_csv("new.csv")
    status, said, _ = command("experiment=llda", "input=new.csv", "model=fit", "out=placed")
    assert (status, "nearest to drug03_rep1" in said) == (0, True)
    assert not Path("placed/model.safetensors").exists()


def test_the_demo_says_what_it_found(command):
    said = command("experiment=llda", "report=false")[1]
    assert "6 of 6 mechanisms" in said
    assert "54 of 54 experiments" in said
    assert "the swapped replicate is flagged" in said


@pytest.mark.parametrize("name", ["", "effects.csv"])
def test_hitselects_effects_are_read_with_depletion_as_sensitive(truth, fit, result, tmp_path, name):
    resistance = 3 * truth.scores.clip(lower=1).sub(1).shift(1, fill_value=0)
    (resistance - truth.scores).to_csv(tmp_path / "effects.csv")
    (tmp_path / "genes.csv").write_text("contrast,gene\na,b\n")
    record = {"format_version": 1, "experiment": "hitselect", "outputs": ["genes.csv", "effects.csv"]}
    (tmp_path / "run.json").write_text(json.dumps(record))
    found = fit(tmp_path / name)
    assert sorted(found.topic_genes.query("rank == 1")["gene"]) == sorted(truth.effects.idxmax())
    with pytest.raises(InputError, match=r"but not its effects\.csv"):
        fit(tmp_path / "genes.csv")


def test_any_result_is_read_by_what_it_offers(truth, result):
    class Other(Result):
        growth = (-truth.scores).reset_index()

        def offers(self):
            return [MatrixOffer(table="growth", sensitive="low")]

    found = llda(Other())
    assert (found.recipe.sensitive, found.ledger.notes, len(found.hits)) == ("low", [], len(result.hits))
    with pytest.raises(InputError, match="no table of genes by experiments"):
        llda(result)


def test_a_file_an_experiment(truth, fit, result, tmp_path):
    for name, column in truth.scores.items():
        column.rename("score").sample(frac=1, random_state=len(name)).to_csv(tmp_path / f"{name}.tsv", sep="\t")
    found = fit(tmp_path, truth.annotations)
    assert found.experiments["hits"].tolist() == result.experiments["hits"].tolist()
    assert found.experiments["experiment"].tolist() == truth.scores.columns.tolist()


def lines(pairs, header, row):
    return "\n".join([header, *(row.format(gene, name, name.encode().hex()) for gene, name in pairs)])


FORMS = {
    "pairs.csv": lambda pairs: lines(pairs, "Gene,Category", "{0},{1}"),
    "turned.csv": lambda pairs: lines(pairs, "process;strain", "{1};{0}"),
    "headerless.tsv": lambda pairs: lines(pairs, "", "{0}\t{1}"),
    "coded.tsv": lambda pairs: lines(pairs, "orf\tfuncat\tname", "{0}\t{2}\t{1}"),
    "named.csv": lambda pairs: lines(pairs, "gene,name,function", "{0},about {0},{1}"),
    "joined.csv": lambda pairs: pd.DataFrame(pairs, columns=["gene", "go"]).groupby("gene").agg("; ".join).to_csv(),
    "marks.csv": lambda pairs: pd.crosstab(*map(list, zip(*pairs, strict=True))).to_csv(),
    "sets.txt": lambda pairs: "\n".join(
        "\t".join([name, "about", *own[0]]) for name, own in pd.DataFrame(pairs).groupby(1)
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms_of_annotations(name, truth, fit, result, tmp_path):
    pairs = [(gene, function) for function, genes in truth.annotations.items() for gene in genes]
    pairs.sort(key=lambda pair: pair[0] not in result.model.genes)
    (tmp_path / name).write_text(FORMS[name](pairs))
    found, expected = (
        own.topic_functions.set_index(["topic", "function"])["probability"].sort_index()
        for own in (fit(truth.scores, tmp_path / name), result)
    )
    pd.testing.assert_series_equal(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("annotations=list.txt", "it needs genes and their categories"),
        ("annotations=other.csv", "the annotations match no gene"),
        ("replicates=other.csv", "it needs experiment and treatment"),
        ("columns.gene=Symbol", "has no such column"),
        ("sensitive=up", "choose from auto, high, low"),
        ("topics=many", "give a whole number"),
    ],
)
def test_bad_input_gets_one_line(command, truth, argument, message):
    truth.scores.to_csv("scores.csv")
    Path("list.txt").write_text("gene\nGENE001\nGENE002\n")
    Path("other.csv").write_text("gene,category\nTP53,repair\n")
    status, said, error = command(*RUN, "input=scores.csv", argument)
    assert (status, said, error.count("\n")) == (2, "", 1)
    assert message in error
