import pytest

from hcs_torch import images
from hcs_torch.experiments.images.simulate import imaged_plate

HOSTILE = "<img src=x onerror=alert(1)><b>a&b"


@pytest.mark.browser
def test_names_stay_text(tmp_path, open_report):
    plate = imaged_plate(tmp_path / HOSTILE, wells=4, side=128)
    for path in plate.files:
        path.rename(path.with_name(path.name.replace("Demo", HOSTILE)))
    (tmp_path / HOSTILE / f"{HOSTILE}.txt").write_text("no image")
    pattern = r"(?P<plate>.+)_(?P<well>[A-H]\d+)_s(?P<field>\d)_(?P<channel>\w+)"
    images(tmp_path / HOSTILE, plate.layout.assign(gene="=1+1"), pattern=pattern, out=tmp_path / "out")
    page = open_report(tmp_path / "out")
    assert page.locator("section img, section b, svg a").count() == 0
    assert HOSTILE in page.locator(".annotation-text").all_text_contents()
    assert HOSTILE in page.locator("td").all_text_contents()
    assert HOSTILE in page.locator("#left-out").text_content()
    assert HOSTILE in page.locator("#method .settings").text_content()
    assert "'=1+1" in (tmp_path / "out/wells.csv").read_text()
