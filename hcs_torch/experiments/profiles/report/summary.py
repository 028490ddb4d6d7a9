"""The answer of well profiling in a few sentences, for the terminal and the top of the report."""

from hcs_torch.errors import counted, some
from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.method.similar import annotated_compounds, least_fdr
from hcs_torch.experiments.profiles.options import ProfilesOptions


def summarise(result: ProfilesResult, options: ProfilesOptions) -> list[str]:
    """What was profiled, which treatments are active, which mechanisms hold together, and what to do next."""
    wells = result.wells
    lines = [
        f"Profiled {counted(len(wells), 'well')} on {counted(wells['plate'].nunique(), 'plate')} by "
        f"{counted(len(result.features), 'feature')}.",
        _activity(result, options),
        *_mechanisms(result, options),
    ]
    if len(result.neighbours):
        lines.append(
            "Next, look up a treatment to see its nearest neighbours: an active one that looks like a known compound "
            "may act as that does. The neighbours of an inactive one mean little."
        )
    return lines


def _activity(result: ProfilesResult, options: ProfilesOptions) -> str:
    tested = result.activity.dropna(subset="p")
    if tested.empty:
        cause = "each has one well" if (result.activity["wells"] == 1).all() else "the control wells are too few"
        return f"None of the {counted(len(result.activity), 'treatment')} could be tested for activity: {cause}."
    active = tested["treatment"][tested["active"]]
    if active.empty:
        return (
            f"None of {counted(len(tested), 'treatment')} changes the cells in a way that its replicates repeat. "
            "Check that the positive controls worked, and that the layout fits the plates."
        )
    return (
        f"{len(active):,} of {counted(len(tested), 'tested treatment')} are active: they change the cells in a way "
        f"that their replicates repeat. About {100 * options.fdr:g}% of them, at most, may be there by chance. "
        f"The surest: {some(active)}."
    )


def _mechanisms(result: ProfilesResult, options: ProfilesOptions) -> list[str]:
    if result.mechanisms.empty:
        return ["No mechanism was tested: that needs a column `moa`, with two compounds or more for a mechanism."]
    table, annotated = result.mechanisms, annotated_compounds(result.activity)
    is_sound = table["fdr"] < options.fdr
    hopeless = ~is_sound & (least_fdr(table["compounds"], annotated) >= options.fdr)
    sound, lines = table["mechanism"][is_sound], []
    if not hopeless.all():
        lines.append(
            f"For {len(sound):,} of {counted(int((~hopeless).sum()), 'known mechanism')}, different compounds look "
            f"more alike than chance allows{f': {some(sound)}' if len(sound) else ''}."
        )
    if hopeless.any():
        lines.append(
            f"The data cannot tell whether the compounds of {some(table['mechanism'][hopeless])} look alike: only "
            f"{annotated:,} compounds have a known mechanism, so even a perfect match could be chance. Give the "
            "mechanisms of more compounds."
        )
    return lines


def headline(result: ProfilesResult) -> dict[str, float]:
    """The figures by which runs compare."""
    activity = result.activity
    figures = {"wells": len(result.wells), "features": len(result.features), "active": int(activity["active"].sum())}
    mechanisms = {"mechanism_map": result.mechanisms["map"].mean()} if len(result.mechanisms) else {}
    return {**figures, "activity_map": activity["map"].mean(), **mechanisms}
