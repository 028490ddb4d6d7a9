"""Gene symbols that a spreadsheet turned into dates."""

from datetime import datetime

import pytest

import hcs_torch
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.llda.simulate import compendium
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.experiments.scudo.simulate import patients
from hcs_torch.ledger import Ledger
from hcs_torch.tables.dates import keep_apart, two_genes
from tests.io.samples import table, workbook

GENES = ["TP53", "MARCH1", "SEPT2", "sep-1", "marc-1", "NKX2-1", "7SK", "2310003H01Rik", "OCT4", "HLA-A"]
GENES += ["DEC1", "SEP15", "MAR1", "set-25", "set-11", "Marker-01", "Novel-12", "Decoy 02", "1-Marker"]
SOME_ENTREZ = ["44256", "7157", "3845", *GENES]
PLACES = ["3-1-10", "5-1-10", "6-7-10", *GENES]
MARCH = [
    *("1-Mar", "01-Mar", "Mar-01", "Mar-1", "1-Mar-21", "2-mar", "01. Mrz", "01. Mär", "1-mars", "1-mrt", "01.мар"),
    *("2021-03-01", "2021-03-01 00:00:00", "2021-03-02T00:00:00", "3/1/2021", "01.03.2021", "44256", "3月1日"),
    *("Mar-21", "Sep-21"),
]
OTHERS = ["7-Sep", "Sep-02", "15-sept.", "1-Dez", "1-dic", "4-Okt", "3-Mar", "2021-09-07 00:00:00", "44446"]


@pytest.mark.parametrize("date", MARCH + OTHERS)
def test_a_date_is_reported_and_never_joins_two_genes(date):
    ledger = Ledger()
    names = ["TP53", "KRAS", "MYC", date, date]
    assert keep_apart(names, "input", ledger).is_unique
    assert date in ledger.notes[0]
    assert keep_apart(names, "input", ledger, by="abcde").is_unique == (date in MARCH)
    assert two_genes(names, "input", ledger).sum() == 2 * (date in MARCH)


@pytest.mark.parametrize("names", [GENES * 2, ["44256", "7157", "44256", "3845"], SOME_ENTREZ * 2, PLACES * 2, []])
def test_genes_and_entrez_numbers_are_no_dates(names):
    ledger = Ledger()
    assert keep_apart(names, "input", ledger).tolist() == names
    assert not ledger.notes


def dated(genes):
    """What makes the first two ``genes`` one date."""
    return dict.fromkeys(list(dict.fromkeys(genes))[:2], "1-Mar")


def apart(result, genes):
    assert any("1-Mar" in note for note in result.ledger.notes)
    assert "1-Mar" not in set(genes)
    return len({gene for gene in genes if gene.startswith("1-Mar (")})


def test_mram():
    screen = arrayed_screen(genes=120, reagents=2, features=3, times=1, replicates=1, known=5)
    layout = screen.layout.replace(dated(screen.hidden))
    result = hcs_torch.mram(screen.wells, layout)
    assert apart(result, result.scores["gene"]) == 4


def test_hitselect():
    screen = pooled_screen(genes=200)
    result = hcs_torch.hitselect(screen.counts.replace(dated(screen.counts["gene"])), design=screen.design)
    assert apart(result, result.genes["gene"]) == 8


def test_scudo():
    cohort = patients(genes=200, train=12, test=0, moved=10)
    train = cohort.train.rename(dated(cohort.train.index))
    result = hcs_torch.scudo(train, cohort.labels, n_up=10, n_down=10, alpha=1)
    assert apart(result, result.model.genes) == 2


def test_llda():
    screen = compendium(mechanisms=2, genes=300)
    result = hcs_torch.llda(screen.scores.rename(dated(screen.effects.idxmax())), topics=2, restarts=1)
    assert apart(result, result.topic_genes["gene"]) == 2


def test_context_with_a_workbooks_date_cells(tmp_path):
    march = datetime(2021, 3, 1)
    genes = ["A", march, "B", march, "C", *(f"G{number}" for number in range(40))]
    files = {
        "ranking": table(gene=genes, score=range(len(genes), 0, -1)),
        "sets": table(gene=genes[:5], set=["one"] * 5),
        "network": table(source=["A", march, "B"], target=[march, "B", "C"]),
    }
    for name, rows in files.items():
        (tmp_path / f"{name}.xlsx").write_bytes(workbook(rows))
    result = hcs_torch.context(*(tmp_path / f"{name}.xlsx" for name in files), top=5)
    assert result.hits["gene"].str.startswith("2021-03-01").sum() == 2
    assert result.enrichment["genes"].tolist() == ["A; B; C"]
    assert set(result.hit_edges[["source", "target"]].to_numpy().ravel()) == {"B", "C"}  # no path from A to B
