"""A failed check follows a result through a chain of experiments."""

import json
import shutil

import pytest

import hcs_torch
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.plates.api import PlatesConfig
from hcs_torch.ledger import Ledger
from hcs_torch.run.earlier import CHECK, check_earlier_runs


def passed_on(source, genes):
    result = hcs_torch.context(source, gene_sets={"first": genes[:20], "second": genes[20:40]})
    return [(check.status, check.detail) for check in result.ledger.checks if check.name == CHECK]


@pytest.mark.parametrize("shallow", [False, True])
def test_a_failed_check_is_passed_on_by_a_result_its_folder_and_its_table(shallow, tmp_path):
    screen, out = pooled_screen(genes=300), tmp_path / "screen"
    counts, genes = screen.counts.copy(), list(screen.counts["gene"].unique())
    if shallow:
        samples = counts.select_dtypes("number").columns
        counts[samples] //= 100
    result = hcs_torch.hitselect(counts, design=screen.design, out=out, report=False)
    for source in (result, out, out / "genes.csv"):
        found = passed_on(source, genes)
        assert [(status, "Sequencing depth" in detail) for status, detail in found] == [("fail", True)] * shallow
    assert passed_on(shutil.copy(out / "genes.csv", out / "mine.csv"), genes) == []


@pytest.mark.parametrize(("name", "follows"), [("cells.parquet/part-0.parquet", True), ("input/wells.csv", False)])
def test_the_parts_of_a_table_are_results_and_simulated_files_are_not(name, follows, tmp_path):
    failed = {"name": "Focus", "status": "fail", "detail": "Blurred."}
    record = {"format_version": 1, "experiment": "images", "outputs": ["cells.parquet", "input"], "checks": [failed]}
    (tmp_path / "run.json").write_text(json.dumps(record))
    check_earlier_runs(PlatesConfig(), {"input": [tmp_path / name]}, ledger := Ledger())
    assert [check.name for check in ledger.checks] == [CHECK] * follows
