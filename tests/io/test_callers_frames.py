"""A caller's frames as pandas hands them out, and genes whose names look like no name."""

import pandas as pd
import pytest

import hcs_torch
from hcs_torch.experiments.context.simulate import ranked_screen
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.llda.simulate import compendium
from hcs_torch.experiments.scudo.simulate import patients
from hcs_torch.ledger import Ledger
from hcs_torch.tables.identify import identify


def _llda():
    return compendium().scores, {"topics": 3, "restarts": 1}


def _scudo():
    truth = patients(genes=300, train=40)
    return truth.train, {"labels": truth.labels[::-1], "n_up": 10, "n_down": 10}


def _hitselect():
    screen = pooled_screen(genes=100)
    return screen.counts, {"design": screen.design}


def _context():
    screen = ranked_screen(genes=300, sets=20)
    return screen.genes, {"networks": {name: edges[::-1] for name, edges in screen.networks.items()}}


@pytest.mark.parametrize("inputs", [_llda, _scudo, _hitselect, _context])
def test_a_reversed_view_gives_what_its_copy_gives(inputs):
    frame, settings = inputs()
    run = getattr(hcs_torch, inputs.__name__.strip("_"))
    found, expected = (run(given, **settings, device="cpu").tables() for given in (frame[::-1], frame[::-1].copy()))
    assert expected
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table)


def genes_read(genes, **columns):
    wells = [f"{'AB'[at // 12]}{at % 12 + 1}" for at in range(len(genes))]
    return identify(pd.DataFrame({"well": wells, "gene": genes, **columns}), {}, "input", Ledger())["gene"].tolist()


@pytest.mark.parametrize("name", ["NA", "NaN", "nan", "None", "null"])
def test_a_gene_may_be_called_what_programs_call_no_gene(name):
    others = ["TP53", "TP53", "ATM", "ATM"]
    assert genes_read([*others, name, name]) == [*others, name, name]
    assert genes_read([*others, *[name] * 9]) == [*others, *[""] * 9]
    assert genes_read([*others, name], reagent=[*"abcd", name]) == [*others, ""]
    assert genes_read([*others, name], role=[*["sample"] * 4, "negative"]) == [*others, ""]
