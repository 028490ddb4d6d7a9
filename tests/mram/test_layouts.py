"""Layouts whose meaning takes some working out."""

import numpy as np
import pandas as pd
import pytest

from hcs_torch import InputError, mram


def run(wells, layout, *training, **settings):
    return mram(wells, layout, *training, draws=100, **settings)


@pytest.fixture(scope="module")
def expected(screen):
    return run(screen.wells, screen.layout).scores


def noted(result, text):
    return any(text in note for note in result.ledger.notes)


def test_a_layout_of_one_plate_is_not_spread_over_the_others(screen, tmp_path):
    first = screen.layout[:96]
    first.drop(columns="plate").to_csv(tmp_path / "P1-1.csv", index=False)
    for layout in (tmp_path / "P1-1.csv", first.rename(columns={"plate": "Destination plate"})):
        assert set(run(screen.wells, layout).wells["plate"]) == {"P1-1"}
    assert noted(run(screen.wells, first.drop(columns="plate")), "holds for all")


def test_barcodes_outrank_plate_numbers(screen):
    wells, layout = (
        table.assign(Barcode=table["plate"], plate=np.repeat(numbers, 96))
        for table, numbers in ((screen.wells, [1, 2, 3, 4]), (screen.layout, [2, 1, 4, 3]))
    )
    found = run(wells.replace("P2-2", "P2-2 again"), layout).wells
    assert set(found["plate"]) == {"P1-1", "P1-2", "P2-1"}
    assert found["gene"][0] == screen.layout["gene"][0]


@pytest.mark.parametrize(("name", "values"), [("Treatment", ["DMSO", "IR"]), ("Timepoint (h)", ["1", "24"])])
def test_conditions_and_times_are_not_averaged(screen, name, values):
    layout = screen.layout.assign(**{name: np.repeat(values, 192)}).drop(columns="replicate")
    alone = run(screen.wells[192:], layout).scores
    assert run(screen.wells, layout).scores[f"DNA feature 1@{values[1]}"].equals(alone["DNA feature 1"])


def test_an_unknown_column_that_parts_replicates_is_a_condition(screen, expected):
    layout = screen.layout.assign(Serum=np.repeat(["low", "high"], 192)).drop(columns="replicate")
    assert "DNA feature 1@low" in run(screen.wells, layout).scores
    numbered = layout.replace({"Serum": {"low": "1", "high": "2"}})
    assert noted(run(screen.wells, numbered), "columns.condition=Serum")
    assert "DNA feature 1@2" in run(screen.wells, numbered, columns={"condition": "Serum"}).scores
    ignored = run(screen.wells, layout.rename(columns={"Serum": "Cell line"}), columns={"condition": "none"})
    pd.testing.assert_frame_equal(ignored.scores, expected)


@pytest.mark.parametrize("times", [["10:31", "11:02", "11:40", "12:15"], [1, 2, 1, 2], [1, 1, 2, 2]])
def test_clock_times_and_batch_days_are_no_time_points(screen, expected, times):
    result = run(screen.wells.assign(time=np.repeat(times, 96)), screen.layout)
    pd.testing.assert_frame_equal(result.scores, expected)
    assert noted(result, "look like batches")


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.replace({"role": {"sample": "", "empty": "", "negative": "-", "positive": "+"}}),
        lambda t: t.replace({"role": {"sample": "Gene of interest", "negative": "N", "positive": "P"}}),
        lambda t: t.assign(Control=t["role"].isin(["negative", "positive"]).astype(int)).drop(columns="role"),
        lambda t: t.assign(
            gene=t["gene"] + t["role"].map({"negative": "Non-targeting pool", "positive": "Pos ctrl"}).fillna("")
        ).drop(columns="role"),
        lambda t: t.rename(columns={"gene": "HGNC symbol", "reagent": "Clone ID"}).assign(
            Treatment="IR", Construct="pLKO"
        ),
        lambda t: pd.concat(
            [t[:96], t[96:].assign(row=t["well"].str[0], column=t["well"].str[1:]).drop(columns="well")]
        ),
        lambda t: t.set_index("plate", drop=False).set_index("well", append=True),
    ],
)
def test_other_ways_to_say_the_same(screen, expected, edit):
    pd.testing.assert_frame_equal(run(screen.wells, edit(screen.layout)).scores, expected)


def test_a_layout_of_controls_alone(screen, expected):
    wells = screen.wells.merge(screen.layout.drop(columns="role"))
    controls = screen.layout.query("role in ['negative', 'positive']")[["plate", "well", "role"]]
    pd.testing.assert_frame_equal(run(wells, controls).scores, expected)


def test_one_workbook_for_both(screen, expected, tmp_path):
    with pd.ExcelWriter(tmp_path / "all.xlsx") as book:
        screen.wells.to_excel(book, sheet_name="data", index=False)
        screen.layout.to_excel(book, sheet_name="layout", index=False)
    pd.testing.assert_frame_equal(run(tmp_path / "all.xlsx", tmp_path / "all.xlsx").scores, expected)


def test_grids_titled_by_date_are_one_feature_also_beside_results(screen, expected, tmp_path):
    for day, (plate, table) in enumerate(screen.wells.groupby("plate")):
        grid = pd.DataFrame(table["DNA feature 1"].to_numpy().reshape(8, 12), list("ABCDEFGH"), range(1, 13))
        (tmp_path / f"{plate}.csv").write_text(f"Read on 2026-01-0{day + 1}\n{grid.to_csv()}")
    for _ in range(2):
        result = run(tmp_path, screen.layout, out=tmp_path, overwrite=True, report=False)
        assert result.scores["value"].equals(expected["DNA feature 1"])


def test_a_gene_without_values_is_not_ranked(screen):
    wells = screen.wells.copy()
    wells.loc[screen.layout["gene"] == screen.hidden[0], wells.columns[3:]] = np.nan
    result = run(wells, screen.layout, screen.training["pathway"])
    assert len(result.genes) == 55
    assert [entry.items for entry in result.ledger.left_out if entry.kind == "gene"] == [screen.hidden[:1]]


def test_one_reagent_a_gene_has_no_second_best(screen):
    result = run(screen.wells, screen.layout.assign(reagent=screen.layout["gene"]), screen.training["pathway"])
    assert result.evaluation.query("auc.isna()")["method"].tolist() == ["second_best"]


def test_a_table_of_training_genes(screen):
    table = pd.DataFrame({"Gene": screen.training["pathway"] + screen.hidden, "label": np.repeat([1, 0], 6)})
    assert run(screen.wells, screen.layout, table, evaluate=False).models["positives"].tolist() == [6, 6]
    with pytest.raises(InputError, match="list that holds a DataFrame"):
        mram([screen.wells, screen.wells])
