import pytest

from hcs_torch.experiments.doses.api import doses

pytestmark = pytest.mark.browser


def test_a_treatments_card_shows_its_wells_and_curves(tmp_path, read_report):
    doses(out=tmp_path / "out")
    reader = read_report(tmp_path / "out")
    assert reader.rows("Curves")[0][0] == "compound 01"
    card = reader.look_up("compound 04")
    assert all(text in card for text in ("Dose (µM)", "Response (% of control)", "parental", "resistant"))
    assert reader.part("Dose-response", "#card").locator(".scatterlayer .point").count() == 2 * 20
    assert len(reader.rows("Its curves", "#card")) == 4
    reader.page.keyboard.press("Escape")
    reader.assert_readable("compound 04", "compound 30")
