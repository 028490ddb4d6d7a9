"""The page's size, and what is kept when it is full."""

import numpy as np
import pandas as pd

from hcs_torch.report.store import Rows, pack
from tests.report import example


def rows_of(frame, hits=None, **options):
    return Rows(frame, hits, spec={"columns": [{} for _ in frame.columns]}, **options)


def noise(count):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(count, 3)))


def test_a_genome_fits_whole(tmp_path, monkeypatch):
    packed = []
    monkeypatch.setattr("hcs_torch.report.page.pack", lambda *given: (packed.extend(given[0]), pack(*given))[1])
    example.write(tmp_path, example.genome_wide(18_000))
    assert (tmp_path / "report.html").stat().st_size < 12_000_000
    assert max(rows.spec["length"] for rows in packed) == 72_000
    assert all(rows.spec["length"] == rows.spec["total"] for rows in packed)


def test_equal_columns_are_stored_once():
    once = len(pack([rows_of(noise(5000))], [], 10**6))
    tables = [rows_of(noise(5000)) for _ in range(4)]
    assert len(pack(tables, [], once + 5000)) < once + 100
    assert [rows.spec["length"] for rows in tables] == [5000] * 4


def test_the_room_holds_when_the_sampled_rows_mislead():
    frame = noise(50_000)
    frame[frame.index % 12_500 < 100] = 0
    assert 60_000 < len(pack([rows_of(frame)], [], 100_000)) <= 100_000


def test_hits_come_first_and_options_share_the_rest():
    frame = noise(20_000).assign(contrast=np.repeat(list("abcd"), 5000))
    hits = frame.index >= 19_900
    rows = rows_of(frame, hits, turns=["contrast"])
    rows.measure()
    kept = rows.kept(1 + 4000 / 19_900 + 1e-9)
    assert kept["contrast"].value_counts().to_dict() == {"a": 1000, "b": 1000, "c": 1000, "d": 1100}
    assert set(frame.index[hits]) < set(kept.index) and kept.index.is_monotonic_increasing


def test_a_card_has_all_of_its_rows_or_none():
    places = np.tile(np.arange(3000), 7)
    rows = rows_of(noise(len(places)).assign(place=places), places < 10, places=places)
    rows.measure()
    counts = rows.kept(1.3)["place"].value_counts()
    assert set(counts) == {7} and sorted(counts.index) == list(range(rows.spec["cards"])) and len(counts) > 800
