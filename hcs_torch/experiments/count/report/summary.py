"""The counts in a few sentences."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.count.method.analysis import CountResult
from hcs_torch.experiments.count.method.checks import depth_in_words
from hcs_torch.tables.values import span

DESCRIBED = 3  # different layouts of reads; the table of files has all


def headline(result: CountResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    reads, mapped = result.samples[["reads", "mapped"]].sum()
    return {"samples": len(result.samples), "reads": reads, "mapped_share": mapped / reads}


def summarise(result: CountResult) -> list[str]:
    """What was counted, where the guides were found, and what to do next."""
    samples, figures = result.samples, headline(result)
    kind = "guide pair" if result.library.is_paired else "guide"
    lines = [
        f"Counted {counted(len(result.counts), kind)} in {counted(len(samples), 'sample')}: "
        f"{figures['mapped_share']:.1%} of {counted(int(figures['reads']), 'read')} match the library, "
        f"which gives a sample {depth_in_words(samples['reads_per_guide'])} a {kind}.",
        *_layouts(result.files),
    ]
    if result.library.is_paired:
        lines.append(f"{span(samples['swapped'], '.1%')} of the pairs are swapped, and were not counted.")
    if doubts := [check.name.lower() for check in result.ledger.checks if check.status != "pass"]:
        lines.append(f"Before you go on, read the checks of {some(doubts)}.")
    return [*lines, "To find the hits, give this run's folder to experiment=hitselect, and name the control samples."]


def _layouts(files: pd.DataFrame) -> list[str]:
    found = files[files["offsets"] != ""]
    by = [name for name in ("position", "strand", "before", "after") if name in found]
    layouts = [table for _, table in found.groupby(by, sort=False)]
    lines = [_layout(table, files["file"].nunique()) for table in layouts[:DESCRIBED]]
    return lines + ["Other files differ: files.csv has them all."] * (len(layouts) > DESCRIBED)


def _layout(files: pd.DataFrame, of_files: int) -> str:
    first = files.iloc[0]
    offsets = sorted({int(offset) for text in files["offsets"] for offset in text.split()})
    where = "every file" if len(files) == of_files > 1 else some(files["file"], 2)
    guide = {1: "the first guide", 2: "the second guide"}.get(first.get("position"), "the guide")
    start = f"letter {offsets[0] + 1} of the read"
    if len(offsets) > 1:
        start = f"one of {len(offsets)} places from letter {offsets[0] + 1} to {offsets[-1] + 1} of the read"
    flanks = [
        f"{side} {first[letters]}" for side, letters in (("after", "before"), ("before", "after")) if first[letters]
    ]
    beside = f", {' and '.join(flanks)}" if flanks else ""
    return f"In {where}, {guide} is on the {first['strand']} strand and starts at {start}{beside}."
