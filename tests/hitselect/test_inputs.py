import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def same(counts, quick):
    """Check that an input gives the result of the clean table."""
    clean = quick(counts, "control*", "drug*").genes.drop(columns="contrast")

    def check(source, control="*control*", treated="*drug*", **settings):
        result = quick(source, control, treated, **settings)
        pd.testing.assert_frame_equal(result.genes.drop(columns="contrast"), clean)
        return result

    return check


def tabs(table, **keys):
    return table.to_csv(sep="\t", index=False, **keys)


def gene_first(table):
    return table[["gene", "guide", *table.columns[2:]]]


FORMS = {
    "mageck": lambda t: tabs(t.rename(columns={"guide": "sgRNA", "gene": "Gene"})),
    "bagel": lambda t: tabs(t.astype({"drug1_1": float}).rename(columns={"guide": "SEQUENCE", "gene": "GENE"})),
    "hitselect": lambda t: "# a screen\n#gene" + tabs(gene_first(t))[4:] + "# the end\n",
    "commas": lambda t: t.to_csv(index=False),
    "carriage returns": lambda t: tabs(t, lineterminator="\r"),
    "unknown names": lambda t: tabs(t.rename(columns={"guide": "x", "gene": "y"})),
    "unknown names, gene first": lambda t: tabs(gene_first(t).rename(columns={"guide": "x", "gene": "y"})),
    "row names": lambda t: t.set_index("guide").to_csv(index_label=False),
    "row numbers": lambda t: t.to_csv(),
    "annotations": lambda t: tabs(t.assign(sequence="ACGT", chromosome="X", position=np.arange(600))),
    "no guide": lambda t: tabs(t.drop(columns="guide")),
    "no gene": lambda t: tabs(t.drop(columns="gene")),
    "gene before a dash": lambda t: tabs(t.drop(columns="gene").assign(guide=t["guide"].str.replace("_", "-"))),
    "decimal commas": lambda t: t.astype({"drug1_1": float}).to_csv(sep=";", decimal=",", index=False),
    "totals": lambda t: tabs(t) + "\tTotal" + "\t99999" * 4,
    "a row twice": lambda t: tabs(pd.concat([t, t[:1]])),
    "one id for all of a gene's guides": lambda t: tabs(t.assign(guide=t["gene"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_count_tables_as_programs_and_people_write_them(form, counts, same):
    Path("counts.txt.gz").write_bytes(gzip.compress(FORMS[form](counts).encode()))
    same("counts.txt.gz")


def test_workbooks_parquet_and_indexed_frames(counts, same):
    with pd.ExcelWriter("counts.xlsx") as book:
        pd.DataFrame({"note": ["made on"], "day": ["Monday"]}).to_excel(book, sheet_name="about", index=False)
        counts.to_excel(book, sheet_name="counts", index=False)
    counts.to_parquet("counts.parquet")
    bare = counts.iloc[:, 2:].set_axis(counts["guide"].tolist())
    for source in ("counts.xlsx", "counts.parquet", counts.set_index("guide"), counts.astype(str), bare):
        same(source)


@pytest.mark.parametrize("header", [["sgRNA", "Count"], False])
def test_a_file_a_sample_in_any_order(header, counts, same):
    for at, sample in enumerate(counts.columns[2:]):
        rows = counts[["guide", sample]].sample(frac=1, random_state=at) if at else counts[["guide", sample]]
        Path(f"{sample}.txt").write_text(tabs(rows, header=header))
    Path("notes.txt").write_text("Counted on Monday.\nTwo lanes.\n")
    assert same(".").ledger.left_out[0].items == ["notes.txt"]


def test_frames_by_sample_and_files_with_the_same_header(counts, same):
    same({name: counts[["guide", name]].set_axis(["id", "n"], axis=1) for name in counts.columns[2:]})
    for n in "12":
        counts[["guide", "gene", f"control_{n}", f"drug1_{n}"]].set_axis(
            ["id", "gene", "control", "drug"], axis=1
        ).to_csv(f"r{n}.csv", index=False)
    assert same("r*.csv").contrasts[0].control == ["r1 control", "r2 control"]


def test_names_stay_as_written(counts, quick):
    names = {"GENE001": "NA", "GENE002": "SGK1", "GENE003": "007", "GENE004": "1E5", "GENE005": "sgA", "GENE150": "nan"}
    table = counts.replace({"gene": names})
    Path("odd.txt").write_text(tabs(table.rename(columns={"gene": "y", "control_1": "0", "drug1_1": "14"})))
    assert set(quick("odd.txt", 0, 14).effects["gene"]) == set(table["gene"])
    inside = table.assign(guide=table["gene"] + "_ACGT_" + table.index.astype(str)).drop(columns="gene")
    assert set(quick(inside, "control*").effects["gene"]) == set(table["gene"])


def test_gene_pattern(counts, same):
    same(counts.assign(guide="sg" + counts["guide"]).drop(columns="gene"), gene_pattern="^sg(.+)_")


def test_one_guide_for_several_genes(counts, quick):
    result = quick(pd.concat([counts, counts[:4].assign(gene="TWIN")]), "control*")
    effects = result.effects.set_index("gene").iloc[:, 0]
    assert effects["TWIN"] == effects["GENE001"]


def test_fractions_are_counts(counts, quick):
    table = counts.assign(control_1=counts["control_1"] * 1.37)
    assert quick(table, "control*").samples["reads"][0] == pytest.approx(table["control_1"].sum())


def test_blank_genes_are_reported_by_row(counts, quick):
    counts.loc[[6, 9], "gene"] = ""
    Path("counts.txt").write_text(tabs(counts))
    ledger = quick("counts.txt", "control*").ledger
    assert ledger.left_out[0].items == ["GENE002_3 (counts.txt row 8)", "GENE003_2 (counts.txt row 11)"]
    assert any("counts.txt row 8" in note for note in ledger.notes)


@pytest.mark.parametrize("as_files", [False, True])
def test_sub_pools_of_different_depth(as_files, screen, counts, quick):
    counts["subpool"] = np.where(counts.index < 240, "A", "B")
    even = quick(counts, "control*").effects
    counts.loc[:239, ["drug1_1", "drug1_2"]] *= 8
    for name, rows in counts.groupby("subpool"):
        rows.drop(columns="subpool").to_csv(f"{name}.csv", index=False)
    uneven = quick("?.csv" if as_files else counts, "control*").effects
    pd.testing.assert_frame_equal(uneven, even, atol=0.05)


def test_missing_counts_can_be_zeros_or_skipped(counts, quick):
    holed = counts.astype({"drug1_1": float})
    holed.loc[2, "drug1_1"] = np.nan
    zero, skip = (quick(holed, "control_1", "drug1_1", missing=rule) for rule in ("zero", "skip"))
    pd.testing.assert_frame_equal(zero.genes, quick(holed.fillna(0), "control_1", "drug1_1").genes)
    assert skip.genes.query("gene == 'GENE001'")["guides"].tolist() == [3, 3]
    assert ["GENE001_3 in drug1_1"] in [entry.items for entry in skip.ledger.left_out]
    assert quick(holed, "control*", missing="skip").genes["guides"].min() == 4
    assert len(quick(holed, "control_1", "drug1_2").genes) == 300


@pytest.mark.parametrize(
    ("text", "control"),
    [
        ('contrast,control,treated\ndrug1,"control_1, control_2",drug1_1;drug1_2\ndrug2,control_*,drug2_?', ()),
        ("contrast,sample,role\ndrug1,drug1_*,Treated\ndrug2,drug2_*,treated\ndrug2,control*,control", "control*"),
        ("Name\tTreatment\ndrug1\tdrug1_1\ndrug2\tdrug2*\ndrug1\tdrug1_2", "control*"),
        ("sample,condition\ncontrol_1,DMSO\ncontrol_2,DMSO\ndrug1_1,drug1\ndrug1_2,drug1\ndrug2_*,drug2", "dmso"),
        (
            "Samples\tbaseline\tdrug1\tdrug2\ncontrol_1\t1\t0\t0\ncontrol_2\t1\t0\t0\ndrug1_*\t1\t1\t0\ndrug2_*\t1\t0\t1",
            (),
        ),
    ],
)
def test_designs(text, control, screen, quick):
    Path("design.txt").write_text(text)
    found = quick(screen.counts, control, design="design.txt").contrasts
    wanted = [(drug, ["control_1", "control_2"], [f"{drug}_1", f"{drug}_2"]) for drug in ("drug1", "drug2")]
    assert [(one.name, one.control, one.treated) for one in found] == wanted


def with_cell(value):
    return lambda t: tabs(t.assign(drug1_1=t["drug1_1"].astype(object).mask(t.index == 5, value)))


WHERE = "counts.txt, row 7, column 'drug1_1': guide 'GENE002_2' has"


@pytest.mark.parametrize(
    ("write", "arguments", "message"),
    [
        (with_cell(-3), [], f"{WHERE} the negative count -3"),
        (with_cell("NA"), [], f"{WHERE} a missing count"),
        (with_cell(""), [], f"{WHERE} a missing count"),
        (with_cell("many"), [], f"{WHERE} 'many' for a count"),
        (with_cell("inf"), [], f"{WHERE} inf for a count"),
        (lambda t: tabs(t).replace("drug1_2", "drug1_1"), ["repeated_names=error"], "two columns named 'drug1_1'"),
        (lambda t: tabs(t.assign(drug1_1=0)), [], "'drug1_1' has no reads"),
        (lambda t: tabs(t.assign(drug1_1=t["drug1_1"] / 1e6)), [], "give read counts"),
        (lambda t: tabs(t.map(lambda n: f"{n:,}".replace(",", ".") if isinstance(n, int) else n)), [], "thousands"),
        (lambda t: tabs(t, header=False), [], "add a header"),
        (lambda t: tabs(t[["guide", "gene"]]), [], "no named column of counts"),
        (lambda t: tabs(t.iloc[:, 2:]), [], "no column of guides or genes"),
        (lambda t: tabs(t.assign(gene="A")), [], "too few to rank"),
        (lambda t: tabs(t.rename(columns={"guide": "gene", "gene": "guide"})), [], "seem swapped"),
        (lambda t: tabs(t.drop(columns="gene").assign(guide=[f"s_{n}" for n in t.index])), [], "do not show one"),
        (tabs, ["control=day0"], "control=day0 matches no sample"),
        (tabs, ["treated=[drug1_1,drug1_9]"], "treated=drug1_9 matches no sample"),
        (tabs, ["treated=*_1"], "'control_1' is both a control and treated"),
        (tabs, ["control=*"], "control names every sample"),
        (tabs, ["control=null"], "the samples control_1, control_2, drug1_1, drug1_2"),
        (tabs, ["columns.gene=Symbol"], "columns.gene=Symbol: counts.txt has no such column"),
        (tabs, ["control_genes=GENE01"], "control_genes (GENE01) matches no gene"),
        (tabs, ["control_genes=absent.txt"], "control_genes=absent.txt: no such file"),
        (tabs, ["normalize=controls"], "set control_genes or control_guides"),
        (tabs, ["null_from=controls", "control_genes=GENE001"], "there are 4"),
        (tabs, ["false_genes=GENE001"], "set true_genes too"),
        (tabs, ["true_genes=GENE00*", "false_genes=GENE001"], "both name GENE001"),
        (tabs, ["gene_pattern=("], "cannot be used"),
        (tabs, ["gene_pattern=(x)"], "row 2: gene_pattern=(x) does not fit 'GENE001_1'"),
        (tabs, ["fdr=5"], "between 0 and 1"),
        (tabs, ["design=design.csv"], "design, row 3: treated=drug7 matches no sample"),
        (tabs, ["design=design.csv", "treated=drug*"], "set only one"),
        (tabs, ["design=counts.txt"], "it needs contrast, control and treated"),
    ],
)
def test_bad_input_gets_one_line_that_says_where(write, arguments, message, counts, command):
    Path("counts.txt").write_text(write(counts))
    Path("design.csv").write_text("contrast,treated\na,drug1_1\nb,drug7\n")
    status, said, error = command("experiment=hitselect", "input=counts.txt", "control=control*", *arguments)
    assert (status, said, error.count("\n")) == (2, "", 1)
    assert message in error


def test_a_guide_that_one_file_lacks(counts, quick):
    counts[["guide", "control_1"]].to_csv("a.csv", index=False)
    counts[["guide", "drug1_1"]][1:].to_csv("b.csv", index=False)
    with pytest.raises(InputError, match=r"b\.csv has no row, so a missing count, for GENE001_1"):
        quick("?.csv", "control_1")
    assert quick("?.csv", "control_1", missing="zero").guides.loc[0, "treated"] == 0


def test_numbers_that_describe_the_guides_are_no_samples(counts, quick):
    result = quick(counts.reset_index().assign(chr=1, Start=counts.index * 100, GC=55, ID=7), "control*")
    assert result.contrasts[0].treated == ["drug1_1", "drug1_2"]
    assert result.ledger.left_out[0].items == ["index", "chr", "Start", "GC", "ID"]
    renamed = counts.set_axis(["guide", "gene", "start", "GC", "end", "other"], axis=1)
    assert quick(renamed, ["start", "GC"]).contrasts[0].treated == ["end", "other"]


def test_a_plasmid_pool_with_few_distinct_counts_is_a_sample(counts, quick):
    result = quick(counts.assign(pool=[*[200, 300] * 299, 100, 900]), "pool", "drug*")
    assert (result.contrasts[0].control, result.library.pool.max()) == (["pool"], 0)


def test_logarithms_are_refused(counts, quick):
    with pytest.raises(InputError, match="'drug1_1' seems to hold logarithms"):
        quick(counts.assign(drug1_1=np.log2(counts["drug1_1"] + 1)), "control*")
