"""What an ``images`` run measured, in a few sentences, for the terminal and the top of the report."""

from hcs_torch.errors import counted, some
from hcs_torch.experiments.images.method.features import PLACE
from hcs_torch.experiments.images.method.quality import FLAGS, worst_first
from hcs_torch.experiments.images.method.result import ImagesResult


def summarise(result: ImagesResult) -> list[str]:
    """What was measured, which fields are in doubt, and what to do next."""
    fields = result.fields
    if result.wells.empty:
        return ["No field of this shard can be read." if fields.empty else "No field can be used."]
    cells_found = int(fields["cells"].sum())
    lines = [
        f"Measured {len(result.sample.columns) - len(PLACE)} features of {counted(cells_found, 'cell')} in "
        f"{counted(len(fields), 'field')} of {counted(len(result.wells), 'well')} on "
        f"{counted(fields['plate'].nunique(), 'plate')}."
    ]
    if len(flagged := worst_first(fields[fields[list(FLAGS)].any(axis=1)])):
        wells = dict.fromkeys(flagged["plate"] + " " + flagged["well"])
        lines.append(f"Before you trust a hit in a well with a flagged field, look at its picture: {some(wells, 4)}.")
    if cells_found:
        lines.append(
            "Next, see in the report if the outlines follow the nuclei. Then give this folder as input to phenotypes, "
            "to find wells with unusual cells, or to profiles, doses or mram."
        )
    return lines


def headline(result: ImagesResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    fields = result.fields
    flagged = {f"{flag}_fields": fields[flag].sum() for flag in FLAGS}
    return {"cells": fields["cells"].sum(), "fields": len(fields), "wells": len(result.wells), **flagged}
