"""Which FASTQ files make a sample, and which are mates."""

import filecmp
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some, suggest
from hcs_torch.experiments.count.method.reads import Lane
from hcs_torch.experiments.count.read.fastq import first_lines, fragment_name, is_fastq, read_fragments
from hcs_torch.io.reader.dialect import sniff
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates, matching
from hcs_torch.tables.values import as_text, natural_key

FILE_HEADERS = ("file", "files", "filename", "fastq", "fastqfile", "path", "fastq1", "r1", "read1")
SAMPLE_HEADERS = ("sample", "samples", "samplename", "sampleid", "name", "label")
COMPARED_READS = 1000  # two files that agree in so many are of one lane

_ENDINGS = re.compile(r"(?i)(\.(fastq|fq|txt))*(\.gz)?$")
# NAME_S1_L001_R1_001. The lane or the last number may be missing, but not both: T_S1_R2 may be a replicate.
_ILLUMINA = re.compile(r"(?P<sample>.+)_S\d+(?=_L\d{3}|_[RI]\d_\d{3})(_L\d{3})?(_(?P<read>[RI]\d))?(_\d{3})?([._].*)?")
_FIRST_MATE = re.compile(r"(?i)(?P<sample>.*)(?P<mark>[._-](r|read)?)1(?P<tail>(_\d{3})?([._][a-z]\D*)?)")
_MATE_NUMBER = re.compile(rb"@\S*(?:/([12])\s|\s+([12]):[YN]:)")


@dataclass(frozen=True)
class _File:
    path: Path
    stem: str
    sample: str
    illumina_read: str | None  # R1, R2, I1 ..., or "" if the name is Illumina's but says no read
    is_listed: bool = False  # in the table of samples

    @classmethod
    def of(cls, path: Path) -> "_File":
        stem = _ENDINGS.sub("", path.name, count=1)
        if named := _ILLUMINA.fullmatch(stem):
            return cls(path=path, stem=stem, sample=named["sample"], illumina_read=named["read"] or "")
        return cls(path=path, stem=stem, sample=stem, illumina_read=None)


def read_sample_table(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """The table of files and samples, which may lack a header."""
    if len(paths) > 1:
        raise InputError(f"samples names {len(paths)} files; name one table of file and sample")
    sheet, *others = read_sheets(paths[0], ledger)
    ledger.leave_out("sheet", "samples are read from the first sheet", others)
    known = (*FILE_HEADERS, *SAMPLE_HEADERS)
    dialect = sniff(sheet, known, is_value=_names_fastq, assume_header=False)
    names = ["sample", "file"] if dialect.first[1:] and _names_fastq(dialect.first[1]) else ["file", "sample"]
    return read_table(sheet, ledger, known=known, names=None if dialect.has_header else names).frame


def _names_fastq(cell: str) -> bool:
    return bool(_ENDINGS.search(cell)[0])  # type: ignore[index]  # it matches any text


def find_lanes(paths: Sequence[Path], table: pd.DataFrame | None, paired_library: bool, ledger: Ledger) -> list[Lane]:
    """Group the FASTQ files among ``paths``. Samples come in the order of ``table``, then in that of their names."""
    files = _fastq_files(paths, ledger)
    files = _without_extras(files if table is None else _renamed(files, table), ledger)
    _refuse_copies(files)
    groups = _named_apart(_with_mates(files, paired_library))
    groups = _without_copies(groups, ledger)
    if table is not None and (unlisted := [group[0] for group in groups if not group[0].is_listed]):
        ledger.note(f"samples does not list {some(file.path.name for file in unlisted)}, so they keep their own names.")
    return _as_lanes(groups, files)


def _fastq_files(paths: Sequence[Path], ledger: Ledger) -> list[_File]:
    reads = {path: is_fastq(path) for path in paths}
    ledger.leave_out("file", "not FASTQ", [path for path in paths if not reads[path]])
    files = [_File.of(path) for path in sorted(paths, key=lambda path: natural_key(path.name)) if reads[path]]
    if not files:
        raise InputError(f"input holds no FASTQ file ({some(paths)}); a table of counts goes to experiment=hitselect")
    return files


def _as_lanes(groups: list[list[_File]], files: list[_File]) -> list[Lane]:
    """A file is called by its name, or by its path if another has that name too."""
    repeated = {name for name, times in Counter(file.path.name for file in files).items() if times > 1}
    return [
        Lane(
            sample=group[0].sample,
            files=tuple(str(file.path) if file.path.name in repeated else file.path.name for file in group),
            sizes=tuple(file.path.stat().st_size for file in group),
            blocks=partial(read_fragments, [file.path for file in group]),
        )
        for group in groups
    ]


def _renamed(files: list[_File], table: pd.DataFrame) -> list[_File]:
    found = [candidates(table.columns, usual) for usual in (FILE_HEADERS, SAMPLE_HEADERS)]
    if not all(found):
        raise InputError(f"samples has the columns {some(table.columns)}; it needs file and sample")
    samples: dict[_File, str] = {}
    for written, sample in zip(as_text(table[found[0][0]]), as_text(table[found[1][0]]), strict=True):
        if bool(written) != bool(sample):
            raise InputError(f"samples has a row with only {written or sample!r}; give each a file and a sample")
        for file in _files_called(written, files) if written else ():
            if samples.setdefault(file, sample) != sample:
                raise InputError(f"samples gives {file.path.name} to both {samples[file]} and {sample}; keep one")
    listed = [replace(file, sample=sample, is_listed=True) for file, sample in samples.items()]
    return listed + [file for file in files if file not in samples]


def _files_called(written: str, files: list[_File]) -> list[_File]:
    """The files with that path, end of a path, or name; the name may lack its endings or be a glob."""
    path = Path(written.replace("\\", "/"))
    stem = _ENDINGS.sub("", path.name, count=1)
    found = (
        [file for file in files if file.path.resolve().parts[-len(path.parts) :] == path.parts]
        or [file for file in files if file.path.resolve() == path.resolve()]
        or [file for file in files if stem in (file.stem, file.sample)]
        or [file for file in files if matching([file.stem], stem)]
    )
    if not found:
        known = [file.path.name for file in files]
        raise InputError(f"samples lists {written}, which is not among the input; {suggest(path.name, known)}")
    return found


def _without_extras(files: list[_File], ledger: Ledger) -> list[_File]:
    """Leave out what a sequencer writes beside the samples, unless it is asked for or all there is."""
    extras = {
        "holds index reads": lambda file: (file.illumina_read or "").startswith("I"),
        "holds the reads of no sample": lambda file: file.sample == "Undetermined" and not file.is_listed,
    }
    for reason, is_extra in extras.items():
        if not all(map(is_extra, files)):
            ledger.leave_out("file", reason, [file.path for file in files if is_extra(file)])
            files = [file for file in files if not is_extra(file)]
    return files


def _refuse_copies(files: list[_File]) -> None:
    seen: dict[tuple[Path, str], _File] = {}
    for file in files:
        other = seen.setdefault((file.path.parent, file.stem), file)
        if other is not file and other.sample == file.sample:
            raise InputError(f"{other.path} and {file.path.name} seem to hold the same reads; give only one of them")


def _without_copies(groups: list[list[_File]], ledger: Ledger) -> list[list[_File]]:
    """Leave out a lane that its sample has under another name, and check that no two samples have the same reads."""
    seen: dict[int, list[_File]] = {}
    kept, shared = [], []
    for group in groups:
        file, lines = group[0], first_lines(group[0].path, COMPARED_READS)
        alike = seen.setdefault(hash(b"".join(map(bytes.strip, lines))), []) if lines[-1] else []
        twin = next((other for other in alike if other.sample == file.sample), None)
        if twin is None:
            shared += [f"{other.sample} and {file.sample}" for other in alike[:1]]
            alike.append(file)
            kept.append(group)
        elif filecmp.cmp(twin.path, file.path, shallow=False):
            ledger.leave_out("file", "a copy of another of its sample", [mate.path for mate in group])
        else:
            raise InputError(
                f"{twin.path} and {file.path} begin with the same reads, which would count twice for {file.sample}; "
                "give the lanes or the joined file, not both"
            )
    if shared:
        detail = f"The files of {some(shared)} begin with the same {COMPARED_READS:,} reads, names and all. "
        ledger.check("Distinct samples", "fail", detail + "Each was counted, but they are one: fetch them again.")
    return kept


def _with_mates(files: list[_File], paired_library: bool) -> list[list[_File]]:
    """Each file by itself, or R1 with its R2."""
    by_name = {(file.path.parent, file.stem): file for file in files}
    groups = {file: [file] for file in files}
    for first in files:
        named = _FIRST_MATE.fullmatch(first.stem)
        second = named and by_name.get((first.path.parent, f"{named['sample']}{named['mark']}2{named['tail']}"))
        if named and second and first in groups and _are_mates(first, second, paired_library):
            listed = [file.sample for file in (first, second) if file.is_listed]
            sample = listed[0] if listed else named["sample"] if first.illumina_read is None else first.sample
            groups[first] = [replace(file, sample=sample, is_listed=bool(listed)) for file in (first, second)]
            del groups[second]
    return [*groups.values()]


def _are_mates(first: _File, second: _File, paired_library: bool) -> bool:
    """Names such as T0_R1 and T0_R2 are as often replicates, so the reads themselves must say so."""
    if first.is_listed and second.is_listed and first.sample != second.sample:
        return False
    if first.illumina_read is not None:
        return first.illumina_read == "R1"
    headers = [first_lines(file.path)[0] for file in (first, second)]
    if fragment_name(headers[0]) != fragment_name(headers[1]):
        return False
    numbers = [found and (found[1] or found[2]) for found in map(_MATE_NUMBER.match, headers)]
    return paired_library or numbers == [b"1", b"2"] or bool(re.match(rb"@[SED]RR\d", headers[0]))


def _named_apart(groups: list[list[_File]]) -> list[list[_File]]:
    """Files of one name in several folders are named by their folders; only Illumina's lanes are summed unasked."""
    by_sample: dict[str, list[list[_File]]] = {}
    for group in groups:
        if group[0].illumina_read is None and not group[0].is_listed:
            by_sample.setdefault(group[0].sample, []).append(group)
    for sample, namesakes in by_sample.items():
        if len(namesakes) > 1:
            for group in namesakes:
                folder = group[0].path.absolute().parent.name
                group[0] = replace(group[0], sample=folder if len(by_sample) == 1 else f"{folder}_{sample}")
            if len({group[0].sample for group in namesakes}) < len(namesakes):
                paths = some(group[0].path for group in namesakes)
                raise InputError(f"{paths} would all be the sample {sample}; say with samples= which is which")
    return groups
