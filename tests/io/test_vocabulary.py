import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError
from hcs_torch.tables.columns import is_bookkeeping
from hcs_torch.tables.doses import dose_columns, is_dose, parse_doses, unit_column
from hcs_torch.tables.gene_sets import sets_in_table
from hcs_torch.tables.roles import role_labels

MARKS = [("Y", "N"), ("yes", "No"), ("TRUE", "FALSE"), ("T", "F"), ("x", ""), (1, 0), (True, False), ("WAHR", "FALSCH")]


@pytest.mark.parametrize(("yes", "no"), MARKS)
def test_every_reader_knows_the_same_yes_and_no(yes, no):
    table = pd.DataFrame({"gene": ["A", "B", "C"], "set": [yes, no, yes]})
    assert sets_in_table(table, "known") == {"known": ["A", "C"]}
    assert role_labels(pd.Series([str(yes), str(no)], name="Control"), False).tolist() == ["control", ""]


@pytest.mark.parametrize(
    "name",
    ["Metadata_mg_per_ml", "dose_step", "Metadata_dose_recode", "Metadata_umol", "concentration", "Dose (nM)", "µM"],
)
def test_a_dose_is_no_measurement(name):
    assert is_dose(name)
    assert is_bookkeeping(name)


def test_amounts_come_before_steps():
    header = ["Metadata_dose_recode", "Metadata_mg_per_ml", "Metadata_mmoles_per_liter", "Area", "pert_dose_unit"]
    assert dose_columns(header) == ["Metadata_mmoles_per_liter", "Metadata_mg_per_ml", "Metadata_dose_recode"]
    assert dose_columns(header, "area") == ["Area"]
    assert dose_columns(header, "none") == []
    assert unit_column(header) == "pert_dose_unit"
    assert (unit_column(["dose", "Units"]), unit_column(["unit", "dose unit"])) == ("Units", "dose unit")


@pytest.mark.parametrize(
    ("name", "cells", "amounts", "units"),
    [
        ("dose", ["10 µM", "300nM", "0.3 uM", "1 mM", "0"], [10, 0.3, 0.3, 1000, 0], ["µM"] * 5),
        ("dose", ["300nM", "30 NM", ""], [300, 30, np.nan], ["nM"] * 3),
        ("dose", ["0,3 μM", "1,25 μmol/L"], [0.3, 1.25], ["µM"] * 2),
        ("dose", ["1e-6 M", "1,000 nM"], [1, 1], ["µM"] * 2),
        ("Conc. [nM]", [5, "1 µM"], [0.005, 1], ["µM"] * 2),
        ("Metadata_mg_per_ml", [0.5, 2.0], [0.5, 2], ["mg/mL"] * 2),
        ("dose", ["5 ng/ml", "1 mg/L", "2 nM", "0.1%"], [0.005, 1, 2, 0.1], ["µg/mL", "µg/mL", "nM", "%"]),
        ("dose", ["1.111", "3.333", "10"], [1.111, 3.333, 10], [""] * 3),
        ("dose", ["1.000", "10.000", "0"], [1, 10, 0], [""] * 3),
        ("dose", ["0,370", "1,111", "10"], [0.37, 1.111, 10], [""] * 3),
        ("dose", ["370", "1,111", "10,000"], [370, 1111, 10000], [""] * 3),
        ("dose_step", [1, 2], [1, 2], ["", ""]),
    ],
)
def test_doses_with_units(name, cells, amounts, units):
    doses = parse_doses(pd.Series(cells, name=name), strict=True)
    np.testing.assert_array_equal(doses.amounts, amounts)
    assert doses.units.tolist() == units
    assert not doses.stray.any()


def test_units_in_a_column_of_their_own():
    assert parse_doses(pd.Series([100, 1]), pd.Series(["nM", "uM"])).amounts.tolist() == [0.1, 1]


@pytest.mark.parametrize(
    ("cells", "remedy"),
    [
        (["1,111", "3,333", "10"], "1.111 or as 1111"),
        (["1,250", "2,500"], "1.25 or"),
        (["300", "1.000"], "1 or as 1000"),
    ],
)
def test_doses_that_read_both_ways_are_refused(cells, remedy):
    with pytest.raises(InputError, match=f"decimals or thousands; write such doses as {remedy}"):
        parse_doses(pd.Series(cells, name="dose"), strict=True)


def test_a_bare_number_among_several_units_is_refused():
    with pytest.raises(InputError, match="5 in no unit"):
        parse_doses(pd.Series(["1 µM", "3 nM", "5"], name="dose"))


def test_marks_under_any_header_and_an_unclear_one():
    table = pd.DataFrame({"gene": [*"ABCDEF"], "known": [*"YNYNNN"]})
    assert sets_in_table(table, "mine") == {"mine": ["A", "C"]}
    assert sets_in_table(table.assign(known=range(6)), "mine") == {"mine": [*"ABCDEF"]}
    assert list(sets_in_table(table.assign(set=[*"TTNNBB"]), "mine")) == ["T", "N", "B"]
    with pytest.raises(InputError, match=r"says yes or no, but also \?"):
        sets_in_table(table.assign(set=[*"YNYNN?"]), "mine")
