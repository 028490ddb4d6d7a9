import pytest

from hcs_torch.experiments.count.api import count
from tests.count.fastq import staircase, write_fastq

pytestmark = pytest.mark.browser


def test_a_sample_and_a_gene_can_be_looked_up(tmp_path, library, read_report):
    sample = "<b>T0 & co"
    library["gene"] = library["gene"].replace("GENE2", "<i>TP53")
    write_fastq(tmp_path / f"{sample}.fq", staircase(library["sequence"]) + ["ACGT" * 10] * 80)
    write_fastq(tmp_path / "T18.fq", staircase(library["sequence"][:30]))
    count(tmp_path, library, out=tmp_path / "out")
    reader = read_report(tmp_path / "out")
    assert reader.rows("Samples")[0][:3] == [sample, "900", "820"]
    assert "ACGT" * 10 in reader.look_up(sample)
    reader.look_up("<i>TP53")
    assert [row[-1] for row in reader.rows("Its guides", "#card")] == ["5", "6", "7", "8"]
    reader.page.keyboard.press("Escape")
    reader.assert_readable(sample, "GENE1")
