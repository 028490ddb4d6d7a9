"""Past each limit of size comes a quick refusal, in a process whose memory and CPU time are capped."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from PIL import Image

from hcs_torch import InputError
from hcs_torch.io.reader.sheets import read_sheets
from tests.io.samples import workbook, zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CHILD = """
import json, resource, sys
from pathlib import Path
import pyarrow
from hcs_torch.errors import InputError
from hcs_torch.experiments.images.read import image_names, pixels
from hcs_torch.io import matrix
from hcs_torch.io.plates import layout
from hcs_torch.ledger import Ledger

pyarrow.set_cpu_count(1)
pyarrow.allocate_buffer(1)  # its pool reserves a gigabyte of addresses
used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + (2 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        if path.suffix in (".tif", ".png"):
            pixels.read_plane(path, 0, -1, 0, "auto")
        elif path.suffix == ".xml":
            list(image_names.read_index(path))
        elif path.suffix == ".conf":
            layout.read_layout([path], {}, Ledger())
        else:
            matrix.read_matrix(path, Ledger())
    except InputError as error:
        print(json.dumps([path.name, str(error)]), flush=True)
"""
LAUGHS = '<!DOCTYPE a [<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10)) + "]>"


def edited_sheet(*changes):
    with zipfile.ZipFile(io.BytesIO(workbook([["gene", "s0"], ["A", 1.5], ["B", 2.5]]))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for old, new in changes:
        assert old in members["xl/worksheets/sheet1.xml"]
        members["xl/worksheets/sheet1.xml"] = members["xl/worksheets/sheet1.xml"].replace(old, new)
    return zipped(members)


def repeated_ods():
    cell = '<table:table-cell table:number-columns-repeated="16000" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    content = f'<office:document-content><table:table table:name="a">{row}</table:table></office:document-content>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def parquet():
    batch = pa.table({f"s{n}": pa.nulls(1 << 20, pa.int8()) for n in range(40)})
    pq.write_table(batch, stream := io.BytesIO())
    return stream.getvalue()


def tiff(side=None, description=None):
    tifffile.imwrite(stream := io.BytesIO(), np.ones((8, 8), "u2"), description=description, metadata=None)
    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip") if side else ():
            file.pages.first.tags[tag].overwrite(side)
    return stream.getvalue()


def png(side):
    Image.new("L", (1, 1)).save(stream := io.BytesIO(), "PNG")
    data = stream.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


FILES = {
    "wide.csv": (lambda: b"gene" + b",1" * 1_100_000 + b"\n", "1,000,000 columns"),
    "line.csv": (lambda: b"gene,s0\n" + b"a" * (40 << 20), "bytes in a line"),
    "short rows.csv": (lambda: b",".join(b"s%d" % n for n in range(9000)) + b"\n" + b"a,1\n" * 99_000, "200 times"),
    "bomb.gz": (
        lambda: gzip.compress(b"gene,s0\n") + gzip.compress((b"a" * 9999 + b",1\n") * 1000) * 900,
        "200 times",
    ),
    "bomb.parquet": (parquet, "200 times"),
    "bomb.xlsx": (lambda: edited_sheet((b"<sheetData>", b"<sheetData>" + b" " * (70 << 20))), "200 times"),
    "far cell.xlsx": (lambda: edited_sheet((b'r="B3"', b'r="XFD1048576"')), "limit"),
    "claims.xlsx": (lambda: edited_sheet((b'ref="A1:B3"', b'ref="A1:XFD1048576"')), None),
    "repeats.ods": (repeated_ods, "limit"),
    "plates.conf": (lambda: b"Wells: 1536\nPlates: 99999\nPlate\tWell\tContent\n*\t*\tsample\n", "10,000,000 wells"),
    "huge.tif": (lambda: tiff(60_000), "pixels in a plane"),
    "huge.png": (lambda: png(60_000), "pixels"),
    "deep.ome.tif": (lambda: tiff(description=f"<OME>{'<a>' * 9999}{'</a>' * 9999}</OME>"), "levels of XML"),
    "laughs.ome.tif": (lambda: tiff(description=f"{LAUGHS}<OME>&e10;</OME>"), "DOCTYPE"),
    "deep.xml": (lambda: b"<a>" * 1_000_000, "levels of XML"),
    "laughs.xml": (lambda: f"{LAUGHS}<a>&e10;</a>".encode(), "DOCTYPE"),
}


def test_each_file_past_a_limit_is_refused(tmp_path):
    for name, (make, _) in FILES.items():
        (tmp_path / name).write_bytes(make())
    child = subprocess.run([sys.executable, "-c", CHILD, tmp_path], capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stdout + child.stderr
    said = dict(map(json.loads, child.stdout.splitlines()))
    for name, (_, cause) in FILES.items():
        assert cause in said.get(name, "") if cause else name not in said, (name, said.get(name))


def test_a_stray_cell_counts_with_all_above_it(tmp_path, monkeypatch):
    monkeypatch.setattr("hcs_torch.io.limits.MOST_WORKBOOK_CELLS", 1000)
    (tmp_path / "t.xlsx").write_bytes(edited_sheet((b'r="B3"', b'r="Z99"')))
    with pytest.raises(InputError, match=r"1,000 cells.*stray cell"):
        read_sheets(tmp_path / "t.xlsx")
