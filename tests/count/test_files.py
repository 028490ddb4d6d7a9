import gzip
import json

import pandas as pd
import pytest

from hcs_torch import hitselect
from hcs_torch.errors import InputError
from hcs_torch.experiments.count.api import count
from hcs_torch.experiments.count.read import fastq
from tests.count.fastq import amplicon, fastq_text, reverse_complement, staircase, write_fastq

STEPS = list(range(1, 41))


def left_out(result):
    return {entry.reason: [item.rsplit("/", 1)[-1] for item in entry.items] for entry in result.ledger.left_out}


def mapped(result):
    return result.samples.set_index("sample")["mapped"].to_dict()


@pytest.mark.parametrize("block_bytes", [1001, 1 << 20])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r\n")[:-2],
        lambda text: text.lower(),
        lambda text: text[:-1],
        lambda text: b"\xef\xbb\xbf" + text + b"\n" * 9,
        lambda text: text + b"@empty\n\n+\n\n",
        lambda text: gzip.compress(text[:5000]) + gzip.compress(text[5000:]) + gzip.compress(b""),
    ],
)
def test_reads_as_they_are_saved(tmp_path, library, monkeypatch, save, block_bytes):
    monkeypatch.setattr(fastq, "BLOCK_BYTES", block_bytes)
    reads = [read[: 52 + at % 19] for at, read in enumerate(staircase(library["sequence"][:12]))]
    (tmp_path / "s.fq").write_bytes(save(fastq_text(reads).encode()))
    assert count(tmp_path, library[:12]).counts["s"].tolist() == STEPS[:12]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "qualities differ in number"),
        (lambda text: text[:-90], "cut short"),
        (lambda text: text[:-72], "cut short"),
        (lambda text: text.replace(b"\n+\n", b"\n", 1), "at read 1: a read is four lines"),
        (lambda text: text.replace(b"@r700\n", b""), "at read 701"),
        (lambda text: gzip.compress(text)[:-500], "cut short or damaged"),
        (lambda text: gzip.compress(text)[:-8] + bytes(8), "cut short or damaged"),
        (lambda text: gzip.compress(text)[:200] + bytes(50) + gzip.compress(text)[250:], "damaged"),
        (lambda text: b">a\nACGT\n", "not FASTQ"),
        (lambda text: b"", "no bytes"),
    ],
)
def test_a_damaged_file_gives_an_error_and_no_table(tmp_path, library, damage, message):
    reads = staircase(library["sequence"])
    write_fastq(tmp_path / "reads/good.fastq.gz", reads)
    (tmp_path / "reads/bad.fastq.gz").write_bytes(damage(fastq_text(reads).encode()))
    with pytest.raises(InputError, match=rf"bad\.fastq\.gz.*{message}"):
        count(tmp_path / "reads", library, out=tmp_path / "out")
    assert not list(tmp_path.rglob("*.csv"))


def test_samples_are_named_by_their_files_and_lanes_are_summed(tmp_path, library):
    read = amplicon(library["sequence"][0])
    sizes = {"T0_S1_L001_R1_001.fastq.gz": 1, "T0_S1_L002_R1_001.fastq.gz": 2, "T0_S1_L001_I1_001.fastq.gz": 4}
    sizes |= {"Undetermined_S0_L001_R1_001.fastq": 8, "day10.5.fq": 16, "day2_R1.FASTQ": 32, "day2_R2.FASTQ": 64}
    for name, size in sizes.items():
        write_fastq(tmp_path / name, [read] * size)
    write_fastq(tmp_path / "T0_S1_L001_R2_001.fastq.gz", ["ACGT" * 10])
    (tmp_path / "md5.txt").write_text("sums")
    for source in (tmp_path, tmp_path / "*"):
        result = count(source, library)
        assert mapped(result) == {"T0": 3, "day2_R1": 32, "day2_R2": 64, "day10.5": 16}
        assert len([name for names in left_out(result).values() for name in names]) == 4


def test_a_fragment_that_both_mates_read_counts_once(tmp_path, library):
    reads = staircase(library["sequence"])
    first = [read if at % 3 else "N" * 70 for at, read in enumerate(reads)]
    write_fastq(tmp_path / "s_1.fq", first, "@M1:{} 1:N:0:1")
    write_fastq(tmp_path / "s_2.fq", map(reverse_complement, reads), "@M1:{} 2:N:0:1")
    assert count(tmp_path, library).counts["s"].tolist() == STEPS


@pytest.mark.parametrize(
    ("kept", "message"), [(slice(-1), "fewer reads than its mate"), (slice(1, None), "out of step")]
)
def test_mates_that_differ_are_refused(tmp_path, library, kept, message):
    reads = staircase(library["sequence"])
    lines = write_fastq(tmp_path / "s_S1_L001_R1_001.fastq", reads).read_text().split("@r")[1:]
    (tmp_path / "s_S1_L001_R2_001.fastq").write_text("".join(f"@r{line}" for line in lines[kept]))
    with pytest.raises(InputError, match=message):
        count(tmp_path, library)


@pytest.mark.parametrize(
    "table",
    [
        "file,sample\nb.fq,late\na.fq,early\nc.fq,early\n",
        "Sample;FASTQ\nlate;reads/b.fq\nearly;a\n\nearly;c*\n",
        "b.fq\tlate\na.fq\tearly\nc.fq\tearly\n",
    ],
)
def test_a_table_of_samples_overrides_the_names(tmp_path, library, table):
    for name, size in {"a": 1, "b": 2, "c": 4, "d": 8}.items():
        write_fastq(tmp_path / f"reads/{name}.fq", [amplicon(library["sequence"][0])] * size)
    (tmp_path / "samples.csv").write_text(table)
    result = count(tmp_path / "reads", library, samples=tmp_path / "samples.csv")
    assert [*mapped(result).items()] == [("late", 2), ("early", 5), ("d", 8)]
    assert "does not list d.fq" in result.ledger.notes[0]


def test_names_that_cannot_be_followed_are_refused(tmp_path, library):
    reads = [amplicon(library["sequence"][0])]
    for name in ("one/reads.fq", "two/reads.fq"):
        write_fastq(tmp_path / name, reads)
    assert mapped(count(tmp_path, library)) == {"one": 1, "two": 1}
    for files, samples, message in [
        (["raeds.fq"], ["x"], "not among the input"),
        (["one/reads.fq"] * 2, ["x", "y"], "to both x and y"),
        (["one/reads.fq"], ["gene"], "cannot be called gene"),
    ]:
        with pytest.raises(InputError, match=message):
            count(tmp_path, library, samples=pd.DataFrame({"file": files, "sample": samples}))
    write_fastq(tmp_path / "one/reads.fq.gz", reads)
    with pytest.raises(InputError, match="the same reads"):
        count(tmp_path, library)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(index=False, header=["Oligo", "20mer", "Locus"]),
        lambda table: table[["gene", "guide", "sequence"]].to_csv(index=False, header=False),
        lambda table: table.to_csv(index=False, header=False, sep="\t"),
        lambda table: "Our library\n\n" + table.to_csv(index=False, header=False, sep=";"),
        lambda table: table[["gene", "sequence", "guide"]].to_csv(index=False).replace("guide", "sgRNA ID"),
        lambda table: table.assign(sequence=table["sequence"].str.replace("T", "U").str.lower()).to_csv(index=False),
        lambda table: table.assign(context="ACGT" + table["sequence"] + "TGGACA", pam="TGG").to_csv(index=False),
        lambda table: table.assign(oligo=table["sequence"].map(reverse_complement) + "C").to_csv(index=False),
    ],
)
def test_libraries_as_they_are_saved(tmp_path, library, save):
    write_fastq(tmp_path / "s.fq", staircase(library["sequence"]))
    (tmp_path / "library.csv").write_text(save(library))
    counts = count(tmp_path, tmp_path / "library.csv").counts
    assert counts.to_dict("list") == {"guide": [*library["guide"]], "gene": [*library["gene"]], "s": STEPS}


def test_columns_can_be_named(tmp_path, library):
    write_fastq(tmp_path / "s.fq", staircase(library["sequence"]))
    table = library.set_axis(["x", "y", "z"], axis=1).assign(other=library["sequence"].str[::-1], gene="wrong")
    counts = count(tmp_path, table, columns={"guide": "x", "sequence": "y", "gene": "z"}).counts
    assert counts.to_dict("list") == {"guide": [*library["guide"]], "gene": [*library["gene"]], "s": STEPS}


def test_repeated_and_unusable_guides_are_reported(tmp_path, library):
    write_fastq(tmp_path / "s.fq", staircase(library["sequence"]))
    extra = {"guide": ["twin", "vague", "GENE1_1"], "sequence": [library["sequence"][1], "ACGTN" * 4, "ACGT" * 5]}
    result = count(tmp_path, pd.concat([library, pd.DataFrame(extra).assign(gene="X")]))
    assert result.counts["s"].tolist() == [*STEPS, 0]
    assert result.counts["guide"].is_unique
    assert [*left_out(result).values()] == [["vague"], ["twin (as GENE1_2)"]]


def test_the_folder_holds_the_tables_and_offers_the_counts(tmp_path, library):
    write_fastq(tmp_path / "s.fq", staircase(library["sequence"]))
    count(tmp_path / "s.fq", library, out=tmp_path / "out", report=False)
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["outputs"] == ["counts.csv", "samples.csv", "files.csv", "unmapped.csv"]
    assert [(offer["kind"], offer["table"]) for offer in record["offers"]] == [("matrix", "counts")]
    assert "one of 8 places from letter 23 to 31" in record["summary"][1]


def test_the_result_and_its_folder_go_to_hitselect(tmp_path):
    result = count(out=tmp_path / "out", report=False)
    for counts in (result, tmp_path / "out"):
        depleted = hitselect(counts, control="T0*", baselines=False).genes.query(
            "direction == 'depleted' and fdr < 0.05"
        )
        assert set(depleted["gene"]) == {f"GENE{number}" for number in range(1, 11)}
