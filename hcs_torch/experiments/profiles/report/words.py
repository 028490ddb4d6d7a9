"""What the report's columns and terms mean, and its methods paragraph."""

from hcs_torch.cellular.position import METHOD as POSITION_METHOD
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.profiles.method import offset
from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ops.profiles.prepare import FURTHER_SHARE, RIDGE, TEMPER
from hcs_torch.report import Column

TERMS = {
    "profile": "All the measurements of a well or a treatment, taken together.",
    "sham treatment": "Control wells that were hidden from the analysis and grouped as a real treatment's wells are.",
    "similarity": "The cosine between two profiles: 1 is the same kind of change, 0 unrelated and -1 opposite.",
    "whitened": "Rescaled so that the ways in which control wells vary anyway count for less.",
}

COLUMNS = {
    "active": Column("Active", "Whether its replicates agree more than sham treatments' do, at this run's FDR."),
    "map": Column("mAP", "Mean average precision: 1 if those that belong together are always each other's nearest."),
    "similarity": Column("Similarity", f"{TERMS['similarity']} For a treatment, the mean between its replicates."),
    "sham_similarity": Column("Sham similarity", "The similarity between control wells that lie as its wells do."),
    "mechanism": Column("Mechanism", "The known mechanism of action, as the input gives it."),
    "batch": Column("Batch", "The batch, as the input names it."),
    "neighbour": Column("Neighbour", "A treatment with a like profile."),
    "same_compound": Column("Same compound", "Whether it is the same compound at another dose or condition."),
    "compounds": Column("Compounds", "The number of different compounds with this mechanism."),
    "treatments": Column("Treatments", "The number of its treatments: each dose counts."),
    "active_treatments": Column("Active", "How many of its treatments are active."),
    "z_score": Column("Difference from controls (SD)", "In standard deviations between control wells."),
    "strength": Column("Distance", "How far the well's profile is from the controls; a typical control well has 1."),
    "position_shift": Column("Position effect (SD)", "What was subtracted, in standard deviations of control wells."),
    "average_precision": Column("Average precision", "1 if the well's replicates are nearer to it than any control."),
    "distance": Column("Distance", "1 less the similarity."),
    "group": Column("Group", "What the colour stands for. The plate and batch are those of its first well."),
}


def methods(result: ProfilesResult, options: ProfilesOptions) -> str:
    """What this run did, for a paper."""
    wells = result.wells
    controls = wells["treatment"][wells["role"] == CONTROL]
    sentences = [
        f"Profiles of {counted(len(result.features), 'feature')} were analysed for {counted(len(wells), 'well')}"
        + (f", {len(controls):,} of them controls ({some(controls.unique(), 3)})." if len(controls) else "."),
        *_preparation(result, options),
        "Treatments were compared by the cosine similarity of their mean profiles.",
    ]
    if result.activity["p"].notna().any():
        sentences.append(
            "Activity is given as the mean average precision with which a treatment's wells retrieve each other among "
            "all controls (Kalinin et al. 2025). Its p-value compares the mean cosine of the replicates, after "
            "Fisher's transformation, with that of sham treatments by a one-sided t test: control wells that were "
            "hidden while the profiles were prepared again, and grouped by plate and position as the treatment was "
            f"(seed {options.seed}). The test was repeated on signed squares of the values, and the two were combined "
            "by Simes' method. "
            + "For the test, differences between other treatments' replicates took the place of all wells in the "
            "whitening. "
            * options.whiten
            + f"Treatments with a Benjamini-Hochberg FDR below {options.fdr:g} were called active."
        )
    if len(result.mechanisms):
        sentences.append(
            "Each mechanism was scored by the mean average precision with which its treatments retrieve those of its "
            "other compounds among all annotated compounds, and tested against random sets of as many compounds."
        )
    return " ".join(sentences)


def _preparation(result: ProfilesResult, options: ProfilesOptions) -> list[str]:
    steps = {
        f"A well's profile was the {options.aggregate} of its cells or fields.": result.wells["rows"].max() > 1,
        "Coordinates and features that were constant, often missing or copies of another were dropped.": options.select,
        POSITION_METHOD: "position_shift" in result.wells,
        "Each feature was centred on its plate's controls, divided by the controls' standard deviation pooled over "
        f"plates, and tempered as {TEMPER:g} asinh(z / {TEMPER:g}).": options.normalize != "none",
        "Where most compounds shared one difference from the controls, the controls were first moved onto the median "
        "of the more ordinary treated wells.": offset.CHECK in result.checks["name"].tolist(),
        f"Profiles were whitened (ZCA) by {1 - FURTHER_SHARE:g} of the controls' covariance and {FURTHER_SHARE:g} "
        f"of all wells' second moment, each with Ledoit-Wolf shrinkage, and a ridge of {RIDGE:g}.": options.whiten,
    }
    return [sentence for sentence, done in steps.items() if done] or ["They were taken as they were given."]
