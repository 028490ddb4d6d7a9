import pytest
import tifffile
from scipy import ndimage

from hcs_torch import images
from hcs_torch.experiments.images.simulate import imaged_plate

HOSTILE = "<img src=x onerror=alert(1)><b>a&b"


@pytest.mark.browser
def test_the_worst_field_leads_and_a_well_opens_its_picture(tmp_path, read_report):
    plate = imaged_plate(tmp_path / "in", wells=8, side=200)
    path = tmp_path / "in/Demo_A05_s1_DAPI.tif"
    tifffile.imwrite(path, ndimage.gaussian_filter(tifffile.imread(path), 2.5))
    images(tmp_path / "in", plate.layout, out=tmp_path / "out", progress=False)
    report = read_report(tmp_path / "out")
    assert "1 blurred" in report.page.locator("body").inner_text()
    assert report.rows("Fields")[0][0] == "A05"
    assert "A05: blurred" in report.part("Pictures to look at first").inner_text()
    assert "A05 field 1, blurred" in report.look_up("A05")
    assert report.page.locator("#card img").count() == 2  # the picture, and its outlines
    assert all(well in report.look_up("GENE01") for well in plate.layout.query("gene == 'GENE01'")["well"])
    report.assert_readable("A01", "GENE01")


@pytest.mark.browser
def test_names_stay_text(tmp_path, read_report):
    plate = imaged_plate(tmp_path / HOSTILE, wells=4, side=128)
    for path in plate.files:
        path.rename(path.with_name(path.name.replace("Demo", HOSTILE).replace("Golgi", HOSTILE)))
    (tmp_path / HOSTILE / f"{HOSTILE}.txt").write_text("no image")
    pattern = r"(?P<plate>.+)_(?P<well>[A-H]\d+)_s(?P<field>\d)_(?P<channel>.+)\.tif"
    images(tmp_path / HOSTILE, plate.layout.assign(gene="=1+1"), pattern=pattern, out=tmp_path / "out")
    page = read_report(tmp_path / "out").page
    assert page.locator("img[src=x], main b:text('a&b')").count() == 0
    assert HOSTILE in page.locator("td").all_text_contents()
    assert HOSTILE in page.locator("#left-out").text_content()
    assert "'=1+1" in (tmp_path / "out/wells.csv").read_text()
