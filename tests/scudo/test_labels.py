"""Every way to give groups and disease genes leads to the same result."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, scudo
from hcs_torch.experiments.scudo.read.labels import read_cls, read_disease_genes
from hcs_torch.ledger import Ledger
from tests.scudo.conftest import QUICK, rows


def test_ways_to_give_labels(cohort, quick, expected, tmp_path):
    own = cohort.labels.set_index("sample")["group"]
    (tmp_path / "bare.csv").write_text(own.to_csv(header=False))
    (tmp_path / "r.txt").write_text("x\n" + rows(own))
    (tmp_path / "list.txt").write_text("\n".join(own[:30]))
    for labels in (
        own,
        own.to_dict(),
        own[:30].tolist(),
        own.rename_axis(None).to_frame("Diagnosis")[::-1],
        own.rename(str.lower).mask(lambda groups: (groups == "healthy") & (groups.index < "p09"), "Healthy "),
        {group: (places + 1).tolist() for group, places in own[:30].groupby(own[:30]).indices.items()},
        *tmp_path.iterdir(),
    ):
        found = scudo(cohort.train, labels, cohort.test, **quick).predictions
        pd.testing.assert_frame_equal(found.drop(columns="group", errors="ignore"), expected.drop(columns="group"))


def test_names_that_lost_their_zeros_still_match(cohort, quick):
    train, labels = cohort.train.rename(columns=lambda name: name[1:]), cohort.labels.assign(sample=range(1, 43))
    assert scudo(train, labels, **quick).samples["group"].tolist() == labels["group"][:30].tolist()


def test_unlabelled_samples_are_classified(cohort, quick, expected):
    result = scudo(pd.concat([cohort.test, cohort.train], axis=1), cohort.labels[:30], **quick)
    pd.testing.assert_frame_equal(result.predictions, expected.drop(columns="group"))


@pytest.mark.parametrize("test", [[], ["test=both.csv"]])
def test_ranges_take_both_sets_from_one_file(command, cohort, test):
    order = cohort.labels.sort_values("group", kind="stable")["sample"]
    pd.concat([cohort.train, cohort.test], axis=1)[order].to_csv("both.csv")
    ranges = ("labels={ill:1-10,well:[29-36,38]}", "test_labels={ill:11-14,well:39-42}")
    assert command(*QUICK, "input=both.csv", *ranges, *test, "out=out")[0] == 0
    assert pd.read_csv("out/distances.csv")["sample"].tolist() == order.iloc[np.r_[:10, 28:36, 37]].tolist()
    predictions = pd.read_csv("out/predictions.csv")
    assert predictions["sample"].tolist() == order.iloc[np.r_[10:14, 38:42]].tolist()
    assert predictions["group"].tolist() == ["ill"] * 4 + ["well"] * 4


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("3 2 1\n# A B\nB A A", "BAA"),
        ("3 2 1\r\n#A\tB\r\n0 0\r\n1\r\n\r\n", "AAB"),
        ("3 2 1\n# A B\n1 1 0", "BBA"),
        ("3 2 1\n# A B\n1 2 2", "ABB"),
        ("3 2 1\n# A B\nx y x", "ABA"),
    ],
)
def test_cls(text, labels, tmp_path):
    (tmp_path / "x.cls").write_text(text)
    assert "".join(read_cls(tmp_path / "x.cls", Ledger())) == labels


@pytest.mark.parametrize(
    ("name", "text"), [("flu.csv", "Gene,Direction\nA,up\nB,-1\n"), ("x.gmt", "flu_UP\t\tA\nflu_DN\t\tB\n")]
)
def test_disease_genes_have_directions(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    assert read_disease_genes([tmp_path / name], Ledger()) == {"flu": {"A": 1, "B": -1}}


def test_a_dict_by_sample_is_a_table(cohort, quick, expected):
    own = cohort.labels.set_index("sample")["group"]
    result = scudo(cohort.train, own.to_dict(), cohort.test, known=own[:3].to_dict(), **quick)
    pd.testing.assert_frame_equal(result.predictions, expected)
    assert (result.samples["known"] != "").sum() == 3
    partly = scudo(cohort.train, own[:30].to_dict(), cohort.test, test_labels=own[30:33].to_dict(), **quick)
    assert partly.predictions["predicted"].equals(expected["predicted"])


def test_test_labels_match_the_groups_in_any_case(cohort, quick, expected):
    shouted = cohort.labels[30:].assign(group=lambda table: table["group"].str.upper())
    found = scudo(cohort.train, cohort.labels[:30], cohort.test, test_labels=shouted, **quick).predictions
    pd.testing.assert_frame_equal(found, expected)


def test_ranges_among_samples_that_are_named_by_numbers(cohort):
    def groups(ranges):
        result = scudo(cohort.train.iloc[:, :6].set_axis(range(6), axis=1), ranges, alpha=1, n_up=9, evaluate=False)
        return "".join(result.samples["sample"] + result.samples["group"])

    assert groups({"a": [1, 2, 3], "b": [4, 5, 6]}) == groups({"a": [0, 1, 2], "b": [3, 4, 5]}) == "0a1a2a3b4b5b"
    assert groups({"a": "1-2,name:5", "b": "3-4,5-5"}) == "0a1a2b3b4b5a"
    assert groups({0: "1-3", 1: "4-6"}) == "001020314151"
    with pytest.raises(InputError, match="one sample's name and another's place"):
        groups({"a": "1-2,5", "b": "3-4"})


def test_disease_genes_as_an_index_or_with_directions(cohort):
    genes = next(iter(cohort.planted.values()))
    plain = scudo(cohort.train, disease_genes=pd.Index(genes)).clusters
    down = scudo(cohort.train, disease_genes={"disease": dict.fromkeys(genes, -1)}).clusters
    assert set(zip(plain["name"], down["name"], strict=True)) == {
        ("disease", "not disease"),
        ("not disease", "disease"),
    }


def test_labels_files_as_people_save_them(cohort, quick, expected, tmp_path):
    own = cohort.labels[["sample", "group"]][:30]
    texts = {
        "turned.csv": own[["group", "sample"]].to_csv(index=False, header=False),
        "lower.csv": own.assign(sample=own["sample"].str.lower()).to_csv(index=False, header=False),
        "line.csv": ",".join(own["group"]),
        "cls.txt": "\n".join(["30 3 1", "#" + "\t".join(own["group"].unique()), "\t".join(own["group"])]),
        "half1.csv": own[:15].to_csv(index=False),
        "half2.csv": own[15:].set_axis(["ID", "Class"], axis=1).to_csv(index=False),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    for name in [*list(texts)[:4], "half*"]:
        found = scudo(cohort.train, tmp_path / name, cohort.test, **quick).predictions
        pd.testing.assert_frame_equal(found, expected.drop(columns="group"))


def test_row_numbers_are_not_taken_for_the_samples_names(cohort, quick, tmp_path):
    numbers, groups = np.random.default_rng(0).permutation(30) + 1, cohort.labels["group"][:30].tolist()
    pd.DataFrame({"patient": numbers, "group": groups}, range(1, 31)).to_csv(tmp_path / "r.csv")
    assert (
        scudo(cohort.train.set_axis(numbers, axis=1), tmp_path / "r.csv", **quick).samples["group"].tolist() == groups
    )


def test_a_test_sample_takes_no_label_from_a_near_namesake(cohort, quick):
    test = cohort.test.set_axis(cohort.train.columns[:12].str.lower(), axis=1)
    assert "group" not in scudo(cohort.train, cohort.labels, test, **quick).predictions


def test_failed_columns_without_a_label_are_counted_and_stop_nothing(cohort, quick):
    train = cohort.train.assign(P02="failed", empty=np.nan, zero=0.0)
    result = scudo(train, cohort.labels, **quick)
    assert [entry.items for entry in result.ledger.left_out] == [["P02"], ["empty", "zero"]]


def test_unknown_is_no_group(cohort, quick, expected):
    labels = cohort.labels.assign(group=[*cohort.labels["group"][:30], *["unknown"] * 12])
    result = scudo(pd.concat([cohort.train, cohort.test], axis=1), labels, **quick)
    pd.testing.assert_frame_equal(result.predictions, expected.drop(columns="group"))


def test_a_disease_gene_that_may_be_either_of_two_has_no_vote(cohort):
    first, second, third = cohort.train.index[:3]
    matrix = cohort.train.rename({first: "1-Mar", second: "7-Sep"})
    result = scudo(matrix, disease_genes={"disease": {"1-Mar": 1, "7-Sep": 1, third: -1}})
    assert set(result.clusters["voters"]) == {2}
    assert ["1-Mar in disease_genes"] in [entry.items for entry in result.ledger.left_out]


def test_a_sample_in_two_groups_is_refused(cohort):
    again = cohort.labels.iloc[[3]].assign(group="other")
    with pytest.raises(InputError, match=f"puts {again['sample'].item()} in .*other; give it one group"):
        scudo(cohort.train, pd.concat([cohort.labels, cohort.labels[:2], again], ignore_index=True))
