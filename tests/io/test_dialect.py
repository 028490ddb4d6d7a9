import numpy as np
import pandas as pd
import pytest

from hcs_torch.io.matrix import as_matrix, read_matrix
from hcs_torch.io.reader.dialect import sniff
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.values import with_text_header


@pytest.fixture
def sheet(tmp_path):
    def sheet(lines):
        (tmp_path / "t.csv").write_text(lines.replace("/", "\n") + "\n")
        return read_sheets(tmp_path / "t.csv")[0]

    return sheet


@pytest.mark.parametrize(
    ("lines", "if_assumed", "otherwise"),
    [
        ("gene,kind/A,b/C,d", True, True),  # a known name
        ("what,level/A,1.5/B,2.5", True, True),  # a word above numbers
        ("TP53,12/ATM,7/MYC,3", False, False),
        ("A title/# a comment//ENSG01,12,5/ENSG02,7,1/ENSG03,3,2", False, False),
        ("s1,sick/s2,well", False, False),  # a known value
        ("probe,0,24/p1,1.5,2.5/p2,1.5,2.5", True, False),  # samples may be named by numbers
        ("A,B/C,D", True, False),
        ("id,A,B/A,0,1/B,1,0", True, False),
    ],
)
def test_a_header_is_told_by_evidence_or_else_assumed(sheet, lines, if_assumed, otherwise):
    found = [sniff(sheet(lines), ["gene"], is_value="s1".__eq__, assume_header=x).has_header for x in (True, False)]
    assert found == [if_assumed, otherwise]


def test_names_stand_for_a_missing_header_and_rows_keep_their_numbers(sheet):
    ledger = Ledger()
    frame = read_table(sheet("Title,,//,A,1/,B,2"), ledger, is_text=lambda name: name != "n", names=["gene", "n"]).frame
    assert frame.to_dict("index") == {3: {"gene": "A", "n": 1}, 4: {"gene": "B", "n": 2}}
    assert [entry.reason for entry in ledger.left_out] == ["a title"]


def test_skipped_rows_are_no_header(sheet):
    assert read_table(sheet("a,b/c,d/e,f"), Ledger(), skip=1).frame.to_dict("index") == {3: {"c": "e", "d": "f"}}


def test_a_matrix_without_a_header_keeps_its_first_gene_below_a_comment(sheet):
    path = sheet("# made by a counter/ENSG01,12/ENSG02,7/ENSG03,3").path
    assert read_matrix(path, Ledger()).values.to_dict() == {"t": {"ENSG01": 12, "ENSG02": 7, "ENSG03": 3}}


@pytest.mark.parametrize("cell", ["", "OVER"])
def test_a_first_gene_without_a_number_is_no_header(sheet, cell):
    values = read_matrix(sheet(f"ENSG01,{cell}/ENSG02,7/ENSG03,3/ENSG04,1").path, Ledger()).values
    assert values["t"].fillna(-1).to_dict() == {"ENSG01": -1, "ENSG02": 7, "ENSG03": 3, "ENSG04": 1}


def test_repeated_names_are_numbered_on_request(sheet):
    names = ["gene", "T18 (1)", "T18 (2)"]
    assert list(read_table(sheet("gene,T18,T18/A,1,2"), Ledger(), number_repeats=True).frame) == names
    assert list(with_text_header(pd.DataFrame([["A", 1, 2]], columns=["gene", "T18", "T18"]), "input", True)) == names


@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[:, ::-1], np.s_[::-2, ::-1]])
@pytest.mark.parametrize("kind", [float, np.float32, int])
def test_a_frame_that_runs_backwards_is_handed_on_forwards(view, kind):
    frame = pd.DataFrame(np.arange(20).reshape(4, 5).astype(kind), list("ABCD")).add_prefix("s").iloc[view]
    for table in (with_text_header(frame, "input"), as_matrix(frame, "input", Ledger()).values):
        np.testing.assert_array_equal(table, frame)
        assert min(*table.to_numpy().strides, *table["s1"].to_numpy().strides) > 0
