"""Files and tables that hold more than one field: time series, OME plates and sets, and LoadData's extras."""

import numpy as np
import pandas as pd
import pytest
import tifffile

from hcs_torch import InputError, images
from hcs_torch.experiments.images.api import ImagesConfig
from hcs_torch.experiments.images.read.pixels import Unreadable
from hcs_torch.experiments.images.simulate import draw_field
from hcs_torch.experiments.images.source import Source
from hcs_torch.ledger import Ledger


def flat(*values, shape=None):
    """Planes that each hold one of ``values``, by which a test knows them again."""
    return np.multiply.outer(np.reshape(values, shape or -1), np.ones((8, 8))).astype(np.uint16)


def source(files, masks=None, nuclei="1"):
    return Source(files, None, masks, ImagesConfig.of({"nuclei": nuclei}), Ledger())


def seen(found):
    """The value of each channel, by plate, well and field."""
    wells = found.wells.iloc[found.fields["unit"]]
    names = map(" ".join, zip(wells["plate"], wells["well"], found.fields["field"], strict=True))
    return {name: found.read(at).raw[:, 0, 0].tolist() for at, name in enumerate(names)}


def ome(folder, plates, homes):
    """Write an OME set. ``plates`` has each image's (row, column) by plate; ``homes`` has the files of its channels."""
    described, pages = "", {}
    for image, names in enumerate(homes):
        data = ""
        for channel, name in enumerate(names):
            own = pages.setdefault(name, [])
            data += f'<TiffData FirstC="{channel}" IFD="{len(own)}" PlaneCount="1">'
            data += f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
            own.append(10 * image + channel + 1)
        described += (
            f'<Image ID="Image:{image}"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="8" SizeY="8" SizeC="2" '
            f'SizeZ="1" SizeT="1"><Channel Name="DAPI"/><Channel Name="GFP"/>{data}</Pixels></Image>'
        )
    places, layout = [(plate, well) for plate, wells in plates.items() for well in wells], ""
    for plate, wells in plates.items():
        layout += f'<Plate Name="{plate}">'
        for well in dict.fromkeys(wells):
            samples = [f'<ImageRef ID="Image:{at}"/>' for at, place in enumerate(places) if place == (plate, well)]
            layout += f'<Well Row="{well[0]}" Column="{well[1]}">'
            layout += "".join(f"<WellSample>{one}</WellSample>" for one in samples) + "</Well>"
        layout += "</Plate>"
    for name, values in pages.items():
        root = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{name}">'
        text = f'<?xml version="1.0"?>{root}{layout}{described}</OME>'
        tifffile.imwrite(folder / name, flat(*values), description=text, metadata=None, photometric="minisblack")
    return [folder / name for name in pages]


@pytest.mark.parametrize(
    "homes",
    [
        [["screen.ome.tif"] * 2] * 3,
        [[f"position{at}.ome.tif"] * 2 for at in range(3)],
        [[f"position{at}-{channel}.ome.tif" for channel in "ab"] for at in range(3)],
    ],
    ids=["one file", "a file a field", "a file a plane"],
)
def test_an_ome_plate_gives_each_field_once(tmp_path, homes):
    found = source(ome(tmp_path, {"screen": [(1, 2), (0, 11), (1, 2)]}, homes))
    assert seen(found) == {"screen A12 1": [11, 12], "screen B03 1": [1, 2], "screen B03 2": [21, 22]}
    assert found.channels.names == ("DAPI", "GFP")


def test_plates_in_one_ome_file_stay_apart(tmp_path):
    files = ome(tmp_path, {"left": [(0, 0)], "right": [(0, 0)]}, [["x.ome.tif"] * 2] * 2)
    assert seen(source(files)) == {"left A01 1": [1, 2], "right A01 1": [11, 12]}


def test_a_missing_file_of_an_ome_set_is_not_a_black_channel(tmp_path):
    first, second = ome(tmp_path, {}, [["a.ome.tif", "b.ome.tif"]])
    second.unlink()
    with pytest.raises(Unreadable, match="has no file"):
        source([first]).read(0)


@pytest.mark.parametrize(
    ("name", "saving"),
    [
        ("P_B02.ome.tif", {}),
        ("P_B02.ome.tif", {"compression": "zlib"}),
        ("P_B02.tif", {"imagej": True, "byteorder": ">"}),
        ("P_B02.tif", {"imagej": True, "truncate": True}),
    ],
)
def test_a_film_gives_a_plate_a_time(tmp_path, name, saving):
    tifffile.imwrite(tmp_path / name, flat(*range(12), shape=(3, 2, 2)), metadata={"axes": "TZCYX"}, **saving)
    assert seen(source([tmp_path / name])) == {"P T1 B02 1": [2, 3], "P T2 B02 1": [6, 7], "P T3 B02 1": [10, 11]}


def test_planes_saved_one_by_one_can_be_channels(tmp_path):
    for plane in flat(1, 2):
        tifffile.imwrite(tmp_path / "x.tif", plane, append=True)
    config = ImagesConfig.of({"nuclei": "1", "planes": "channels"})
    assert seen(Source([tmp_path / "x.tif"], None, None, config, Ledger())) == {"x A01 1": [1, 2]}


def test_a_time_series_keeps_its_layout_and_takes_its_saved_masks_back(tmp_path):
    counts = []
    for time in (1, 2, 10):
        planes, _, truth = draw_field(np.random.default_rng(time), 128)
        (tmp_path / f"in/TimePoint_{time}").mkdir(parents=True)
        tifffile.imwrite(tmp_path / f"in/TimePoint_{time}/P_B02_w1.tif", planes[0])
        counts.append(len(truth))
    layout = pd.DataFrame({"plate": ["P"], "well": "B02", "gene": "TP53", "time": "48h"})
    first = images(tmp_path / "in", layout, out=tmp_path / "out", save_masks=True, report=False, progress=False)
    assert first.wells[["plate", "time", "layout_time", "gene", "cells"]].to_numpy().tolist() == [
        [f"P T{time}", str(time), "48h", "TP53", count] for time, count in zip((1, 2, 10), counts, strict=True)
    ]
    again = images(tmp_path / "in", masks=tmp_path / "out/masks", progress=False)
    assert again.cells["nucleus_area"].tolist() == first.cells["nucleus_area"].tolist()


def write(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in values.items():
        tifffile.imwrite(folder / f"{name}.tif", flat(value)[0])
    return [folder / f"{name}.tif" for name in values]


def test_a_mask_serves_one_field(tmp_path):
    files = write(tmp_path / "one", A01_w1=1) + write(tmp_path / "two", A01_w1=2)
    found = source(files, write(tmp_path / "one/masks", A01_w1_cp_masks=7))
    assert found.read(0).mask.max() == 7
    with pytest.raises(Unreadable, match="masks has no file"):
        found.read(1)
    with pytest.raises(InputError, match="fits several fields"):
        source(files, write(tmp_path / "masks", A01_w1_cp_masks=7))


def test_the_nuclear_channels_mask_comes_first(tmp_path):
    masks = write(tmp_path, A01_w1_cp_masks=5, A01_w2_cp_masks=6)
    assert source(write(tmp_path, A01_w1=1, A01_w2=2), masks, nuclei="2").read(0).mask.max() == 6


@pytest.fixture
def load_data(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", flat(1, 2, 3, 4), photometric="minisblack")
    files = dict.fromkeys(["FileName_DNA", "FileName_GFP"], str(tmp_path / "x.tif"))
    wells = {"Metadata_Plate": "P", "Metadata_Well": ["A01", "A02"], "Metadata_Site": 1}
    return pd.DataFrame(files | wells | {"Frame_DNA": [0, 2], "Frame_GFP": [1.0, 3.0]})


def test_load_data_picks_frames_and_describes_its_wells(load_data):
    found = source(load_data.assign(FileName_IllumDNA="DNA.npy", Metadata_Gene=["007", "TP53"]), nuclei="DNA")
    assert seen(found) == {"P A01 1": [1, 2], "P A02 1": [3, 4]}
    assert found.wells["Metadata_Gene"].tolist() == ["007", "TP53"]


@pytest.mark.parametrize("spell", [str.upper, lambda name: name.replace("_", " ").replace("eName", "e Name")])
def test_load_data_headers_as_people_type_them(load_data, spell):
    table = load_data.assign(Metadata_Site="", Metadata_Well="A01").rename(columns=spell)
    assert seen(source(table, nuclei="DNA")) == {"P A01 1": [1, 2], "P A01 2": [3, 4]}


def test_load_data_that_cannot_be_right(load_data):
    with pytest.raises(InputError, match="stands for several fields or channels"):
        source(load_data.drop(columns=["Frame_DNA", "Frame_GFP"]), nuclei="DNA")
    with pytest.raises(InputError, match="gives no well"):
        source(load_data.assign(Metadata_Well=["B01", None]), nuclei="DNA")
    with pytest.raises(Unreadable, match="no frame 9"):
        source(load_data.assign(Frame_GFP=[9, 3]), nuclei="DNA").read(0)


def test_a_table_of_planes_without_sites_is_one_stack(tmp_path):
    table = pd.DataFrame({"FileName_DNA": write(tmp_path, a=1, b=5), "plate": "P", "well": "A01", "Metadata_Z": [1, 2]})
    assert seen(source(table, nuclei="DNA")) == {"P A01 1": [5]}
