import pandas as pd
import pytest

from hcs_torch import InputError, context, images, plates, profiles
from hcs_torch.experiments.images.simulate import imaged_plate


def test_the_folders_of_images_runs_are_read_whole_or_in_shards(run, tmp_path):
    truth = imaged_plate(tmp_path / "in", wells=16, side=320)
    settings = {"input": tmp_path / "in", "layout": truth.layout, "device": "cpu", "report": False}
    images(**settings, out=tmp_path / "whole")
    for shard in (0, 1):
        images(**settings, out=tmp_path / f"shards/{shard}", shard=shard, shards=2)

    results = []
    for at, source in enumerate(("whole", "whole/cells.parquet", "shards")):
        found = run(tmp_path / source, clusters=2, min_cluster_cells=20, out=tmp_path / str(at))
        assert len(found.cells) == len(truth.cells)
        assert set(found.treatments["treatment"][found.treatments["penetrance"] > 0.5]) == set(truth.genes)
        page = (tmp_path / f"{at}/report.html").read_text("utf-8")
        assert all(title in page for title in ("Hit cells beside control cells", "Typical cells", "Cells to label"))
        results.append(found.wells)
    pd.testing.assert_frame_equal(results[0], results[2])
    with pytest.raises(InputError, match="lacks shard 1 of 2"):
        run(tmp_path / "shards/0")
    with pytest.raises(InputError, match="count twice"):
        run([tmp_path / "whole", tmp_path / "shards"])


def test_the_result_of_images_is_read_as_its_folder_is(run, tmp_path):
    truth = imaged_plate(tmp_path / "in", wells=16, side=320)
    measured = images(tmp_path / "in", truth.layout, out=tmp_path / "out", device="cpu", report=False)
    measured.ledger.check("Focus", "fail", "Most fields are blurred.")
    for experiment, table in ((run, "treatments"), (profiles, "activity"), (plates, "wells")):
        of_result, of_folder = experiment(measured), experiment(tmp_path / "out")
        pd.testing.assert_frame_equal(getattr(of_result, table), getattr(of_folder, table), rtol=1e-3, atol=1e-3)
        assert "Focus" in of_result.checks.set_index("name").loc["Earlier steps", "detail"]
    with pytest.raises(InputError, match="a result without measured cells"):
        profiles(of_result)


def test_context_takes_the_network_from_the_folder_or_the_result(result, screen):
    gene = screen.layout.groupby("treatment")["gene"].first()
    planted = {(gene[a], gene[b]) for a, b in screen.edges() if gene[a] != gene[b]}
    known = pd.DataFrame([min(planted)], columns=["source", "target"])
    for source in (result.folder, result):
        overlay = context(source, networks=known, stability_runs=0, device="cpu").overlay
        assert set(zip(overlay["source"], overlay["target"], strict=True)) == planted
        assert overlay[["source", "target"]][overlay["status"] == "shared"].to_numpy().tolist() == [[*min(planted)]]
