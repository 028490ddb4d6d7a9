"""Every way to give profiles and groups leads to the same result, and bad input to one line."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, scudo
from hcs_torch.experiments.scudo.read.expression import read_expression
from hcs_torch.experiments.scudo.read.labels import read_cls, read_disease_genes
from hcs_torch.io.model import save_model
from hcs_torch.io.reader import sheets
from hcs_torch.ledger import Ledger

QUICK = ("experiment=scudo", "alpha=0.05", "n_up=12", "report=false")
SAVED = Path(__file__).with_name("model_v1.safetensors")


@pytest.fixture(scope="module")
def expected(cohort, quick):
    return scudo(cohort.train, cohort.labels, cohort.test, **quick).predictions


@pytest.fixture
def files(command, cohort):
    cohort.train.to_csv("train.tsv", sep="\t")
    cohort.test.to_csv("test.csv")
    cohort.labels.to_csv("labels.csv", index=False)


def rows(frame, **how):
    return frame.to_csv(sep="\t", header=False, lineterminator="\n", **how)


def as_text(form, values, groups):
    names = "\t".join(values.columns)
    if form == "r":
        return f"{names}\n{rows(values)}".replace("\t", " ")
    if form == "gct2":
        return f"#1.2\n240\t30\nName\tDescription\t{names}\n{rows(values.assign(d='a, b')[['d', *values]])}"
    if form == "gct3":
        fields = "".join(f"{name}\tna\t" + "\t".join(groups) + "\n" for name in [*"abcdefghij", "state"])
        return f"#1.3\n240\t30\t1\t11\nid\tlocus\t{names}\n{fields}{rows(values.assign(n=7)[['n', *values]])}"
    lines = ['!Series_title\t"A, b, c"', *['!Series_summary\t"one, two; three"'] * 20, ""]
    lines += ["!Sample_characteristics_ch1\t" + "\t".join(f'"state: {group}"' for group in groups)]
    lines += ["!series_matrix_table_begin", f'"ID_REF"\t{names}', rows(values) + "!series_matrix_table_end\n"]
    return "\n".join(lines)


@pytest.mark.parametrize("form", ["r", "gct2", "gct3", "geo"])
@pytest.mark.parametrize("head", [10, 1 << 16])
def test_formats(cohort, form, head, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "HEAD_BYTES", head)
    groups, ledger = cohort.labels["group"][:30].tolist(), Ledger()
    (tmp_path / "x").write_bytes(gzip.compress(as_text(form, cohort.train, groups).replace("\n", "\r\n").encode()))
    values, _, samples, _ = read_expression([tmp_path / "x"], ledger)
    pd.testing.assert_frame_equal(values, cohort.train, check_dtype=False, check_names=False)
    assert ledger == Ledger()
    if form in ("gct3", "geo"):
        assert samples["state"].tolist() == groups


@pytest.mark.filterwarnings("ignore:The .future.infer_string. option is deprecated")
def test_anndata(cohort, quick, expected, tmp_path):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    both = pd.concat([cohort.train, cohort.test], axis=1).T
    data = anndata.AnnData(both * 0, cohort.labels.set_index(both.index)[["group"]].astype(object))
    data.layers["log"] = sparse.csr_matrix(both.to_numpy())
    with pd.option_context("future.infer_string", False):  # anndata 0.12 cannot write pandas 3's strings
        data.obs_names, data.var_names = both.index.astype(object), both.columns.astype(object)
        data.write_h5ad(tmp_path / "x.h5ad")
    for given in (data, tmp_path / "x.h5ad"):
        result = scudo(given, columns={"group": "group"}, layer="log", test_samples="31-42", **quick)
        pd.testing.assert_frame_equal(result.predictions, expected)


def test_a_file_for_each_sample(cohort, quick, expected, tmp_path):
    for name, column in cohort.test.items():
        column.rename("count").sample(frac=1, random_state=int(name[1:])).to_csv(tmp_path / f"{name}.csv")
    pd.testing.assert_frame_equal(scudo(cohort.train, cohort.labels, tmp_path, **quick).predictions, expected)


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


def test_an_effect_matrix_maps_as_it_is(command, cohort):
    effects = cohort.train.sub(cohort.train.mean(axis=1), axis=0).rename(columns="-{}".format)
    effects.mask(np.random.default_rng(0).random(effects.shape) < 0.02).to_csv("effects.csv")
    assert command("experiment=scudo", "input=effects.csv", "report=false", "out=out")[0] == 0
    assert pd.read_csv("out/clusters.csv")["samples"].tolist() == [10, 10, 10]


def test_a_crowded_graph_keeps_the_shortest_edges(cohort, quick, tmp_path, monkeypatch):
    monkeypatch.setattr("hcs_torch.experiments.scudo.run.MOST_GRAPH_EDGES", 50)
    monkeypatch.setattr("hcs_torch.experiments.scudo.method.maps.NEIGHBOURS", 2)
    result = scudo(cohort.train, cohort.labels, out=tmp_path, report=False, **quick)
    kept = set(nx.read_graphml(tmp_path / "map.graphml").edges)
    assert 20 < len(kept) <= 60
    assert kept < set(result.edges[["source", "target"]].itertuples(index=False, name=None))
    assert "edges.csv has all 109" in result.ledger.notes[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["labels=alone.csv"], "only one training sample is in the group 'rare'"),
        (["labels={a:1-30}"], "one group or none (a)"),
        (["alpha=1e-9"], "only 0 of 240 genes pass alpha=1e-09, but signatures need 24"),
        (["n_up=200", "alpha=1"], "only 240 usable genes, but signatures need 400"),
        (["test=half.csv"], "the test data lacks"),
        (["test=renamed.csv"], "none of the model's genes: it has probe_GENE001"),
        (["test=one.csv", "centre=own"], "cannot centre a single test sample"),
        (["input=empty_series.txt"], "series matrix whose table is empty"),
        (["input=turned.csv"], "transpose it"),
        (["test=turned.csv"], "transpose it"),
        (["input=test.csv", "labels=other.csv"], "gives no group to any column"),
        (["input=labels.cls"], "has no column of numbers"),
        (["input=bad.h5ad"], "AnnData"),
        (["labels=labels.cls"], "has 3 labels for 30 samples"),
        (["labels=twice.csv"], "puts P01 in"),
        (["labels=unclear.csv"], "set columns.group"),
        (["labels={a:1-10,b:11-31}"], "the samples are 1-30"),
        (["labels={a:1-10,b:10-20}"], "puts P10 in a and in b"),
        (["labels={a:1-3,5,b:10-20}"], "a range without a group"),
        (["labels={a:1-9,b:10-20}", "test_labels={a:20-30}"], "both take P20"),
        (["labels=null"], "alpha is set but labels is not"),
        (["fold_by=site"], "the labels have no such column"),
        (["columns.group=kind"], "columns.group=kind: labels has no such column"),
        (["known=other.csv"], "known names no sample"),
        (["disease_genes=absent.txt"], "none of disease_genes"),
        (["edge_fraction=25"], "0.25 for 25%"),
        (["n_down=0"], "give 1 or more"),
        ([f"model={SAVED}"], "the model has its own alpha=1.0, n_up=2"),
    ],
)
def test_bad_input_gets_one_line(command, files, cohort, arguments, message):
    labels = cohort.labels
    for name, text in {
        "alone.csv": labels.assign(group=["rare", *labels["group"][1:]]).to_csv(index=False),
        "twice.csv": labels.to_csv(index=False) + "P01,other,1\n",
        "unclear.csv": labels.rename(columns={"group": "arm"}).to_csv(index=False),
        "other.csv": "sample,group\nQ1,a\n",
        "absent.txt": "NOSUCH1\nNOSUCH2\n",
        "half.csv": cohort.test[:120].to_csv(),
        "one.csv": cohort.test[["P31"]].to_csv(),
        "renamed.csv": cohort.test.add_prefix("probe_", axis=0).to_csv(),
        "turned.csv": cohort.train.iloc[:9].T.to_csv(),
        "empty_series.txt": as_text("geo", cohort.train[:0], "a" * 30),
        "labels.cls": "3 2 1\n# a b\na a b\n",
    }.items():
        Path(name).write_text(text)
    Path("bad.h5ad").write_bytes(b"\x89HDF\r\n")
    status, said, error = command(*QUICK, "input=train.tsv", "labels=labels.csv", *arguments, "out=out")
    assert (status, said, error.count("\n"), Path("out").exists()) == (2, "", 1, False)
    assert message in error


def test_a_series_matrix_that_is_cut_short(cohort, tmp_path):
    (tmp_path / "x.txt").write_text(as_text("geo", cohort.train, "a" * 30).partition("GENE200")[0])
    with pytest.raises(InputError, match="cut short"):
        scudo(tmp_path / "x.txt")


def test_a_newer_model_is_refused(cohort, tmp_path):
    save_model(tmp_path / "model.safetensors", "scudo", 99, {}, {})
    with pytest.raises(InputError, match="upgrade hcs_torch"):
        scudo(cohort.test, model=tmp_path)


def test_files_without_a_header_keep_their_first_gene(cohort, quick, expected, tmp_path):
    for name, column in cohort.test.items():
        (tmp_path / f"{name}.txt").write_text(rows(column) + "__no_feature\t99\n")
    pd.testing.assert_frame_equal(scudo(cohort.train, cohort.labels, tmp_path, **quick).predictions, expected)


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("TP53,1,2\nMYC,3,4", ["m_1", "m_2"]),
        ("EGFR;1,5;2,5\nMYC;3,5;4,5", ["m_1", "m_2"]),
        ("EGFR,7\nMYC,3", ["m"]),
        ("gene,7\nTP53,1\nMYC,3", ["7"]),
        ("ID_REF,0.5,1.5\nTP53,1,2\nMYC,3,4", ["0.5", "1.5"]),
        ("Unnamed: 0,1,2\nTP53,1,2\nMYC,3,4", ["1", "2"]),
        ("patient,1,2\nTP53,1,2\nMYC,3,4", ["1", "2"]),
        ("Mutant,0.5,1.5\nTP53,1,2\nMYC,3,4", ["0.5", "1.5"]),
        ("hg38_id,1,2\nTP53,1,2\nMYC,3,4", ["1", "2"]),
        (",1,2\nTP53,1,2\nMYC,3,4", ["1", "2"]),
        ("01005,01010\nTP53,1,2\nMYC,3,4", ["01005", "01010"]),
        ("gene,a,b\nClass,0,1\nTP53,1,2\nMYC,3,4", ["a", "b"]),
    ],
)
def test_a_header_is_told_from_a_gene(text, samples, tmp_path):
    (tmp_path / "m.csv").write_text(text + "\n")
    values = read_expression([tmp_path / "m.csv"], Ledger()).values
    assert (values.columns.tolist(), len(values)) == (samples, 2)


def test_a_series_is_one_sample(cohort, quick, expected):
    found = scudo(cohort.train, cohort.labels, cohort.test["P31"], **quick).predictions
    pd.testing.assert_frame_equal(found, expected[:1])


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


def test_a_first_column_of_measurements_is_a_sample(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("a;b;symbol\n1,5;2,5;TP53\n3,5;4,5;MYC\n")
    with pytest.raises(InputError, match=r"values \(a\), not gene identifiers"):
        read_expression([path], Ledger())
    values = read_expression([path], Ledger(), "symbol").values
    assert values.to_dict("split") == {
        "index": ["TP53", "MYC"],
        "columns": ["a", "b"],
        "data": [[1.5, 2.5], [3.5, 4.5]],
    }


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
