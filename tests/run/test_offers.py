import json
from dataclasses import asdict

import pytest

from hcs_torch.run.offers import KINDS, RELEASED, offers_of


@pytest.mark.parametrize("offer", [offer for offers in RELEASED.values() for offer in offers])
def test_an_offer_comes_back_from_its_record(offer):
    kind = next(name for name, kind in KINDS.items() if isinstance(offer, kind))
    entries = [{"kind": kind, **asdict(offer), "of a later version": 1}, {"kind": "of a later version"}]
    assert offers_of(json.loads(json.dumps({"experiment": "any", "offers": entries}))) == [offer]


@pytest.mark.parametrize(
    ("experiment", "outputs", "tables"),
    [
        ("hitselect", ["genes.csv", "effects.csv", "guides.csv"], ["genes", "effects"]),
        ("mram", ["genes.csv", "hits.csv"], ["genes"]),
        ("mram", ["plates.csv"], []),  # without a training set
        ("phenotypes", ["genes.csv", "edges.csv", "wells.csv"], ["edges"]),
        ("scudo", ["edges.csv"], []),
    ],
)
def test_a_record_without_offers_has_those_of_its_release(experiment, outputs, tables):
    assert [offer.table for offer in offers_of({"experiment": experiment, "outputs": outputs})] == tables


def test_a_run_that_offers_nothing_and_no_run_have_no_offers():
    assert offers_of({"experiment": "mram", "offers": [], "outputs": ["genes.csv"]}) == offers_of({}) == []
