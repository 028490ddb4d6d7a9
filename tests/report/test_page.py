"""Each component of the page, used in a browser."""

import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from hcs_torch.report import Figure, Menu, PlateMap, Report, Section, Table, volcano
from tests.report import example
from tests.report.example import HITS, HOSTILE

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return example.write(tmp_path_factory.mktemp("report"), example.everything())


@pytest.fixture
def reader(read_report, folder):
    return read_report(folder)


def names(reader, title="Genes"):
    return [row[0] for row in reader.rows(title)]


def saved(reader, title="Genes"):
    return pd.read_csv(io.BytesIO(reader.save(title, "row")[1]))


def texts_of(svg):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def test_checks_lead_and_terms_explain_themselves(reader):
    page = reader.page
    assert page.locator("main h2").first.inner_text() == "Checks 2 of 3 need your attention"
    assert page.locator(".checks .badge").all_text_contents() == ["fail", "warn", "pass"]
    assert "Nothing" not in page.locator("nav").inner_text()
    assert page.locator(".answer abbr", has_text="FDR").get_attribute("title").startswith("False discovery rate")
    assert page.locator(".answer abbr", has_text="seed").get_attribute("title") == "Bases 2 to 8."
    assert page.locator("th", has_text="Effect (ln)").get_attribute("title").startswith("The natural logarithm")
    assert page.locator(".answer a").all_text_contents() == ["G1", "G2", "G3"]
    assert page.locator(".methods").inner_text() == (
        "Guides were counted. The analysis was run with hcs_torch 9.8.7 (PyTorch 2.11), "
        "with gene sets from reactome_v90.gmt."
    )
    reader.assert_readable("G1", "Ribosome", HOSTILE)


def test_a_table_saves_what_it_shows(reader):
    table = reader.part("Genes")
    assert table.locator("tr.hit").count() == HITS
    table.get_by_label("Search").fill("g10")
    assert names(reader)[:3] == ["G10", "G10X", "G100"]
    table.get_by_label("Search").fill("e")
    assert {row[5] for row in reader.rows("Genes")} == {"enriched"}  # begins with it, where "depleted" only holds it
    table.get_by_label("Search").fill("G7, g300 absent")
    assert reader.save("Genes", "Save names") == ("Genes.txt", b"G7\nG300\n")
    table.get_by_role("button", name="Clear").click()
    for typed, count in (("1%", 10), ("0,01", 10), ("1e-2", 10), ("1", 400), ("0.01", 10)):
        table.get_by_label("FDR ≤").fill(typed)
        assert table.locator(".status").inner_text() == f"{count} of 400 rows"
    table.get_by_label("Add a filter").select_option("Direction")
    table.locator(".filter", has_text="Direction").locator("select").select_option("enriched")
    table.locator("th", has_text="Effect").click()
    genes = example.everything().cards[0].frame
    expected = genes[:10].query("effect > 0").sort_values("effect")
    assert names(reader) == expected["gene"].tolist()
    file = saved(reader)
    assert file["gene"].tolist() == expected["gene"].replace(HOSTILE, f"'{HOSTILE}").tolist()
    assert file["p"].to_numpy() == pytest.approx(expected["p"].to_numpy(), rel=1e-6, abs=0)

    table.get_by_label("FDR ≤").fill("few")
    assert table.locator(".status").inner_text() == "“few” is no number" and not names(reader)
    table.get_by_role("button", name="Clear").click()
    table.get_by_label("Add a filter").select_option("Active")
    table.get_by_label("Active ≥").fill("75")
    table.get_by_label("Hits only").check()
    assert len(names(reader)) == len(genes.query("hit and share >= 0.75")) > 0
    table.get_by_role("button", name="Clear").click()
    table.locator(".scroll").evaluate("box => box.scrollTo(0, box.scrollHeight)")
    table.locator("tbody tr").nth(150).wait_for()


def test_cards_lead_to_each_other_and_back(reader):
    page = reader.page
    card = reader.look_up("g1")
    assert card.count("G1_") == 8 and "G10X" not in card and "replicate_C" in card
    assert page.locator("#card .js-fill").count() == 1  # the curve's band
    assert reader.save("Guides", "row", "#card")[0] == "Guides_G1.csv"
    guide = reader.rows("Guides", "#card")[0][0]
    assert "1.0e-60" in reader.look_up("ribo")
    assert page.locator("#card dd a").all_text_contents() == ["G1", "G2"]
    page.locator("#card a", has_text="G2").click()
    page.locator("#card h2", has_text="G2").wait_for()
    assert "Curve" not in reader.card()
    page.go_back()
    page.locator("#card h2", has_text="Ribosome").wait_for()
    assert "This gene was left out: it has no reads." in reader.look_up("lost1")
    card = reader.look_up(guide)
    assert "It is on the cards of\n\nG1" in card and card.count("G1_") > 8 and "No card" not in card
    assert "G399" in reader.look_up("39")
    page.keyboard.press("Escape")
    assert page.locator("#card").is_hidden()
    reader.part("Genes").get_by_role("link", name="G3", exact=True).click()
    assert "G3_" in reader.card()


def test_menus_agree_and_back_restores_the_page(reader):
    page = reader.page
    assert "Nothing here for enriched." in page.locator("#section-2").inner_text()
    reader.choose("Direction", "depleted")
    reader.part("Genes").get_by_label("FDR ≤").fill("0.01")
    page.wait_for_function("JSON.stringify(history.state).includes('0.01')")
    page.goto("about:blank")
    page.go_back()
    reader.wait()
    assert [menu.input_value() for menu in page.locator(".choice > label select").all()] == ["depleted"] * 3
    assert "They fell." in page.locator("#section-2").inner_text()
    assert set(saved(reader, "One way")["direction"]) == {"depleted"}
    assert reader.part("Raw").locator(".point").count() == 3
    assert reader.part("Genes").get_by_label("FDR ≤").input_value() == "0.01" and len(saved(reader)) == 10


def test_a_volcano_names_its_hits_saves_and_filters_in_plain_sight(reader):
    page, figure = reader.page, reader.part("Volcano")
    assert figure.locator(".scatterlayer .point").count() == 400
    assert reader.part("Best effects").locator(".ytick").all_text_contents()[:4] == ["G10X", "G1", "G2", "G3"]
    name, svg = reader.save("Volcano", "SVG")
    assert name == "Volcano.svg"
    assert {"Volcano", "Effect (ln)", "−log10 p", "hit", "FDR 5%", "G1", "G2"} <= set(texts_of(svg))
    name, png = reader.save("Volcano", "PNG")
    assert name == "Volcano.png" and Image.open(io.BytesIO(png)).width > 1500

    area = figure.locator(".nsewdrag")
    (x, y), box = middle(area), area.bounding_box()
    drag(page, (box["x"] + 2, box["y"] + 2), (x, y + box["height"] / 8))
    chip = reader.part("Genes").locator(".filter", has_text="In view in “Volcano”")
    chip.wait_for()
    assert {row[5] for row in reader.rows("Genes")} == {"depleted"} and 3 < len(saved(reader)) < HITS
    chip.get_by_role("button").click()
    chip.wait_for(state="detached")

    point = middle(figure.locator(".scatterlayer .trace").last.locator(".point").nth(1))
    page.mouse.move(*point)
    assert "G1Effect (ln): -3.08" in figure.locator(".hovertext").text_content()
    page.mouse.click(*point)
    assert "G1_" in reader.card()
    assert reader.part("Genes").locator(".status").inner_text() == "400 rows"


def test_a_plate_map_names_its_wells(reader):
    figure = reader.part("Viability")
    assert figure.locator("[data-well=C01] title").first.text_content().startswith("C01 G48 (negative)\nBefore corr")
    assert figure.locator("[data-well]:has(path)").count() == 2 * 32
    figure.locator(".plates button", has_text="P2").first.click()
    name, svg = reader.save("Viability", "SVG")
    assert name == "Viability_P2.svg"
    assert {"After correction", "P", "24", "positive", "≥ 4"} <= set(texts_of(svg))
    figure.locator("[data-well=A02]").last.click()
    assert "G385_" in reader.card()


def test_plate_maps_show_the_same_plate(read_report, tmp_path):
    wells = example.plates(example.screen(50)[0])
    maps = [PlateMap(column, wells, {column: column}) for column in ("raw", "z")]
    reader = read_report(example.write(tmp_path, Report([Section("Plates", maps)])))
    reader.part("raw").locator("select").select_option("P2")
    assert reader.save("z", "SVG")[0] == "z_P2.svg"


def test_a_network_is_searched_and_dragged(reader):
    page, figure = reader.page, reader.part("Partners")
    assert figure.locator("svg text").count() > 75
    figure.get_by_label("Find in the network").fill("g2")
    assert figure.locator(".neighbours a").all_text_contents() == ["G2", "G10X", "G7", "G8", "G9"]
    assert "Confidence: 0.9" in figure.locator(".neighbours").inner_text()
    node, other = (figure.locator(f"[data-node={name}]") for name in ("G2", "G7"))
    (x, y), before = middle(node), other.get_attribute("cx")
    drag(page, (x, y), (x + 60, y - 40))
    assert middle(node) == pytest.approx((x + 60, y - 40), abs=1) and other.get_attribute("cx") == before
    assert {"Partners", "depleted", "G2"} <= set(texts_of(reader.save("Partners", "SVG")[1]))
    node.click()
    assert "G2_" in reader.card()


def test_pictures_have_a_scale_and_users_text_stays_text(reader):
    page, figure = reader.page, reader.part("Cells")
    bar, picture = figure.locator(".scale").first, figure.locator(".picture").first
    assert bar.inner_text() == "50 µm"
    assert bar.bounding_box()["width"] / picture.bounding_box()["width"] == pytest.approx(50 / 170, abs=0.01)
    figure.get_by_label("Outlines").uncheck()
    assert figure.locator("img:visible").count() == 6

    assert reader.look_up(HOSTILE).count(HOSTILE) >= 5
    assert page.locator("img:not(.picture img), b, svg text a").count() == 0
    for place in (".checks", ".answer", "#left-out", ".settings", "tbody", ".plates", ".pictures", ".graph"):
        assert HOSTILE in page.locator(place).first.text_content()
    assert page.locator(".ytick", has_text="=<img src=x oner…pt><b>%{x}&amp;").count() == 1


def test_a_full_page_keeps_the_hits_and_says_what_it_lacks(read_report, tmp_path, monkeypatch):
    monkeypatch.setattr("hcs_torch.report.page.MOST_BYTES", limit := example.empty_size(tmp_path) + 150_000)
    report = example.genome_wide(4000)
    report.cards[0].frame.loc[3999, "hit"] = True
    reader = read_report(example.write(tmp_path, report))
    assert 0.99 * limit < (tmp_path / "report.html").stat().st_size <= limit
    assert "the rest are only in genes.csv" in reader.part("Genes").inner_text()
    assert reader.look_up("G3999").count("G3999_") == 8
    assert "Guides: only in guides.csv" in reader.look_up("G3998")


def test_a_volcano_draws_every_gene_and_each_contrasts_own_line(read_report, tmp_path):
    genes = example.screen(3000)[0]
    both = pd.concat([genes.assign(contrast="strong"), genes[5:].assign(contrast="weak", fdr=0.5, hit=False)])
    menu = Menu("Contrast", "contrast", [volcano(both, "effect", 0.05)])
    reader = read_report(example.write(tmp_path, Report([Section("Hits", [menu])])))
    name, svg = reader.save("Volcano", "SVG")
    assert name == "Volcano_strong.svg" and svg.count(b'class="point ') == 3000 and "FDR 5%" in texts_of(svg)
    reader.choose("Contrast", "weak")
    assert "FDR 5%" not in reader.part("Volcano").inner_text()


def test_odd_tables_show_and_flaws_are_noticed(read_report, tmp_path):
    odd = pd.DataFrame(
        {
            "gene": pd.Categorical(["a", None]),
            "hit": pd.array([True, None], "boolean"),
            "reads": [123_456_789, 3],
            "p": [1e-300, float("inf")],
            7: ["x", 2.5],
            "empty": float("nan"),
        }
    )
    notes = [{"text": text, "x": 0, "y": 0, "showarrow": False, "font": {"size": 8}} for text in ("one", "two")]
    parts = [Table("Odd", odd), Table("Empty", odd[:0]), Figure("Crowded", [], {"annotations": notes})]
    reader = read_report(example.write(tmp_path, Report([Section("Odd", parts)])))
    assert reader.rows("Odd") == [["a", "yes", "123,456,789", "1.0e-300", "x"], ["", "", "3", "∞", "2.5"]]
    assert "None." in reader.part("Empty").inner_text()
    assert reader.flaws() == [
        "the column 7 is not explained",
        'Crowded: "one" is 8.0 px',
        'Crowded: "two" is 8.0 px',
        'Crowded: "one" covers "two"',
    ]
