"""Every way to give profiles leads to the same result, and bad input to one line."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, scudo
from hcs_torch.experiments.scudo.read.expression import read_expression
from hcs_torch.io.reader import sheets
from hcs_torch.ledger import Ledger
from tests.scudo.conftest import QUICK, SAVED, rows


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


def test_an_effect_matrix_maps_as_it_is(command, cohort):
    effects = cohort.train.sub(cohort.train.mean(axis=1), axis=0).rename(columns="-{}".format)
    effects.mask(np.random.default_rng(0).random(effects.shape) < 0.02).to_csv("effects.csv")
    assert command("experiment=scudo", "input=effects.csv", "report=false", "out=out")[0] == 0
    assert pd.read_csv("out/clusters.csv")["samples"].tolist() == [10, 10, 10]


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
