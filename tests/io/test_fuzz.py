"""Damaged files end in a result or in our own error. HCS_FUZZ=100 makes a hundred times as many."""

import gzip
import io
import os
import random
import sqlite3
import zipfile
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from hcs_torch import InputError
from hcs_torch.experiments.images.read.image_names import read_index
from hcs_torch.experiments.images.read.pixels import describe, read_plane
from hcs_torch.io.model import load_model, save_model
from hcs_torch.io.plates.layout import read_layout
from hcs_torch.io.plates.wells import read_wells
from hcs_torch.ledger import Ledger
from hcs_torch.tables.features import choose_features
from hcs_torch.tables.layout import annotate
from tests.io.samples import READERS, result, save, text, workbook

ROUNDS = 12 * int(os.environ.get("HCS_FUZZ", "1"))
PIECES = [
    *(bytes([byte]) for byte in b",;\t\n\r\"' #*[(-.019Ae\0\xff"),
    *(word.encode() for word in ("", "NA", "nan", "inf", "-1", "1e999", "9" * 30, "²", "٣", "gene", "plate", "well")),
]


def mutations(data, seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        changed = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at, size = rng.randrange(len(changed) + 1), rng.choice([1, 1, 3, 12, 60])
            lines = changed.split(b"\n")
            match rng.randrange(7):
                case 0:
                    changed[at : at + 1] = bytes([rng.randrange(256)])
                case 1:
                    changed[at : at + size] = rng.choice(PIECES)
                case 2:
                    changed[at:at] = changed[at : at + size]
                case 3:
                    del changed[at:]
                case 4:
                    lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
                    changed = bytearray(b"\n").join(lines)
                case 5:
                    changed = changed.replace(changed[at : at + 2] or b"\t", rng.choice(PIECES))
                case 6:
                    changed[at : at + 1] = rng.choice(PIECES)[:1]
        yield bytes(changed)


def survives(read, path, seed, data=None, pack=bytes):
    """The sound file is read. A failure leaves its input at ``path``."""
    data = data or path.read_bytes()
    path.write_bytes(pack(data))
    read()
    for changed in mutations(data, seed):
        path.write_bytes(pack(changed))
        with suppress(InputError):
            read()
    path.write_bytes(pack(data))


@pytest.mark.parametrize("reader", READERS)
def test_text(reader, tmp_path, monkeypatch):
    folder = save(reader, tmp_path / "in")
    for path in sorted(folder.iterdir()):
        survives(lambda: result(reader, folder), path, reader)
    monkeypatch.setattr("hcs_torch.io.reader.sheets.HEAD_BYTES", 1)
    monkeypatch.setattr("hcs_torch.io.reader.wide.WIDE", 1)
    survives(lambda: result(reader, folder), path, f"{reader} in blocks")


@pytest.mark.parametrize("name", ["wells", "layout"])
def test_wells_joined_to_their_layout(name, tmp_path):
    wells, layout = (save(reader, tmp_path / reader) / "t.csv" for reader in ("wells", "layout"))

    def read():
        table = read_wells([wells], {}, ledger := Ledger())
        about = annotate(table, read_layout([layout], {}, ledger), {}, {}, ledger)
        choose_features(table, about, (), (), {}, ledger)

    survives(read, tmp_path / name / "t.csv", name)


def _parquet(rows):
    return pd.DataFrame(rows[1:], columns=rows[0]).to_parquet()


@pytest.mark.parametrize("reader", ["matrix", "cells"])
@pytest.mark.parametrize("pack", [_parquet, workbook, lambda rows: gzip.compress(text(rows).encode(), mtime=0)])
def test_packed_tables(reader, pack, tmp_path):
    folder = save(reader, tmp_path / "in", lambda rows, at: pack(rows))
    survives(lambda: result(reader, folder), folder / "t.csv", reader)


def test_the_xml_of_a_workbook(tmp_path):
    with zipfile.ZipFile(io.BytesIO(workbook(READERS["matrix"].files["t.csv"]))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def pack(sheet):
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, content in (members | {"xl/worksheets/sheet1.xml": sheet}).items():
                archive.writestr(name, content)
        return stream.getvalue()

    survives(lambda: result("matrix", tmp_path), tmp_path / "t.xlsx", 0, members["xl/worksheets/sheet1.xml"], pack)


def test_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        connection.execute("pragma page_size = 512")
        for name, rows in READERS["CellProfiler"].files.items():
            pd.DataFrame(rows[1:], columns=rows[0]).to_sql(name[:-4], connection, index=False)
    survives(lambda: result("cells", tmp_path), tmp_path / "t.db", 0)


def test_a_model(tmp_path):
    path = tmp_path / "model.safetensors"
    save_model(path, "llda", 1, {"eta": np.arange(4.0)}, {"genes": ["a"]})

    def read():
        arrays, details, _ = load_model(path, "llda", 1)
        assert (arrays["eta"].tolist(), details) == ([0, 1, 2, 3], {"genes": ["a"]})

    survives(read, path, 0)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ome.tif", "packed.tif"])
def test_an_image(tmp_path, name):
    path, pixels = tmp_path / name, np.arange(64, dtype=np.uint8).reshape(8, 8)
    if name.endswith("png"):
        Image.fromarray(pixels).save(path)
    else:
        tifffile.imwrite(path, pixels, compression="zlib" if name == "packed.tif" else None)
    survives(lambda: (describe(path, "auto"), read_plane(path, 0, -1, 0, "auto")), path, name)


def test_an_index(tmp_path):
    image = "<Image><URL>r01c01f01p01-ch1.tiff</URL><ChannelID>1</ChannelID><ChannelName>DNA</ChannelName></Image>"
    index = f'<?xml version="1.0" encoding="utf-8"?>\n<Data><PlateID>P1</PlateID>\n{image}\n{image}</Data>'
    survives(lambda: list(read_index(tmp_path / "Index.xml")), tmp_path / "Index.xml", 0, index.encode())
