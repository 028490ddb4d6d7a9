"""Whether the samples can carry a map and a diagnosis."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.scudo.method.calls import CLEAR_LEAD, NO_LEAD, UNLIKE
from hcs_torch.experiments.scudo.method.cohorts import MOST_MISSING, Cohort
from hcs_torch.experiments.scudo.method.design import Design
from hcs_torch.experiments.scudo.method.model import ScudoModel
from hcs_torch.experiments.scudo.method.novelty import FOREIGN, NO_GROUP, SHIFTED, STRAY, UNUSUAL
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.method.training import Training
from hcs_torch.ledger import Ledger, grade, worst
from hcs_torch.tables.columns import OFF

FEW_UNLIKE, MOSTLY_UNLIKE = 0.05, 0.5  # of the new samples; a sound batch loses up to the first
OTHER_PLATFORM = 1.5  # the batch factor from which new samples have twice the training samples' noise
FEW_MISSING = 0.05  # of the model's genes
FEW_TIED, MOSTLY_TIED = 0.2, 0.8  # of the samples
FEW_FAILED, MANY_FAILED = 0.0, 0.25  # of the samples


def check_accuracy(model: ScudoModel, ledger: Ledger) -> None:
    """Whether left-out training samples get their group more often than by guessing."""
    if not model.evaluation:
        return
    figures, status = model.evaluation, grade(model.lead, warn=CLEAR_LEAD, fail=NO_LEAD)
    verdict = {
        "pass": "That is clearly better than chance.",
        "warn": "With so few independent samples that could be luck, so confirm it on new samples.",
        "fail": "That is not clearly better than chance, with repeats, batches and noise allowed for: no call counts "
        "as sure, and the training map may mislead.",
    }
    ledger.check(
        "Accuracy against chance",
        status,
        f"In cross-validation, {figures['right']:,} of {figures['samples']:,} training samples got their own group. "
        f"The balanced accuracy is {figures['balanced_accuracy']:.0%}, where guessing gives "
        f"{1 / len(model.groups):.0%}. {verdict[status]}",
    )


def check_training(training: Training, train: Cohort, ledger: Ledger) -> None:
    """Whether the training samples are distinct specimens, all of one kind and of like quality."""
    if not training.model.groups:
        return
    if training.duplicates:
        sets = some((" = ".join(same) for same in training.duplicates), 4)
        detail = (
            f"{sum(map(len, training.duplicates)):,} training samples are near-copies of each other ({sets}): they "
            "share much that no other sample has, as repeats of one specimen do. "
            "Cross-validation never predicted a sample from its copy. Check that they are meant, and share a label."
        )
    else:
        detail = "No two cross-validated samples are near-copies, which would have flattered the accuracy."
    if "patient" in train.samples:
        detail += " Samples that the labels give to one patient count as one, and are not listed here."
    ledger.check("Duplicate samples", "warn" if training.duplicates else "pass", detail)
    if training.outliers:
        detail = (
            f"{counted(len(training.outliers), 'training sample')} ({some(training.outliers)}) lay at least twice as "
            "far from the rest as is usual, over all genes or in the markers. They are mapped; remove any that failed."
        )
    else:
        detail = "Every cross-validated sample resembles some other, over all genes and in the markers."
    ledger.check("Outlying training samples", "warn" if training.outliers else "pass", detail)
    if training.is_noise_uneven:
        detail = (
            "One group's samples vary more over all genes, as those of a diverse disease or of archived tissue do. "
        )
        if training.differs_only_in_noise:
            detail += "No gene differs beyond that, so no call counts as sure. Prepare the groups' samples alike."
        else:
            detail += "Some genes differ beyond that."
        ledger.check("Noise across groups", "fail" if training.differs_only_in_noise else "pass", detail)


def check_batches(design: Design | None, train: Cohort, ledger: Ledger) -> None:
    """Whether the labels' batches could stand in for the groups."""
    if design is None or "batch" not in train.samples or train.samples["batch"].nunique() < 2:
        return
    name, batches = "Groups across batches", f"{train.samples['batch'].nunique():,} batches"
    if not design.is_confounded:
        ledger.check(name, "pass", f"The groups are spread over the {batches} as evenly as chance would have it.")
    elif design.has_lone_batch():
        detail = (
            f"A group fills one of the {batches} by itself and is in no other, so nothing can tell its biology from "
            "that batch, and no call counts as sure. Measure the groups side by side. If the column is no technical "
            f"batch, set columns.batch={OFF}."
        )
        ledger.check(name, "fail", detail)
    else:
        detail = (
            f"The groups are spread unevenly over the {batches}, so a batch could pass for a group. They were compared "
            "within batches, and a batch of one group counted as one sample. That costs power; balance the next study."
        )
        ledger.check(name, "warn", detail)


def check_genes(model: ScudoModel, test: Cohort, ledger: Ledger) -> None:
    """How many of the model's genes the new samples have."""
    measured = test.genes[~test.values.isnan().all(0).cpu().numpy()]
    found, count = int(model.genes.isin(measured).sum()), len(model.genes)
    detail = f"The new samples have {found:,} of the {count:,} genes from which signatures are made"
    if len(test.genes) > count:
        detail += f", and {len(measured):,} of all {len(test.genes):,} in the training set"
    detail += "." if found == count else ". The same platform has all; each missing one took its usual rank."
    ledger.check("Genes matched", grade(1 - found / count, warn=FEW_MISSING, fail=MOST_MISSING), detail)


def check_predictions(predictions: pd.DataFrame, batch_factor: float, ledger: Ledger) -> None:
    """How many new samples are unlike the training set, and how far the median one lies from it."""
    name = "New samples like the training set"
    if not predictions["status"].any():
        detail = "This model was saved before models could tell, so even noise gets a group. Train it again."
        ledger.check(name, "warn", detail)
        return
    rejected = predictions["status"] == UNLIKE
    unlike = predictions[rejected | predictions["reason"].isin([SHIFTED, FOREIGN, NO_GROUP])]
    detail = f"Unlike every training group: {len(unlike):,} of {counted(len(predictions), 'new sample')}"
    detail += f"; up to {FEW_UNLIKE:.0%} is usual in a new batch."
    for reason, samples in unlike.groupby("reason")["sample"]:
        detail += f" {some(samples, 3)}: {reason}."
    if len(unlike) > rejected.sum():
        detail += " rScudo's rules name a group all the same, so these are marked doubtful."
    elif len(unlike):
        detail += " These got no prediction. Check their identifiers, their quality and their tissue."
    status = grade(len(unlike) / len(predictions), warn=FEW_UNLIKE, fail=MOSTLY_UNLIKE)
    unusual = int(predictions["reason"].isin([UNUSUAL, STRAY]).sum())
    if unusual > MOSTLY_UNLIKE * len(predictions) or batch_factor > OTHER_PLATFORM:
        detail += f" Unusual, and so doubtful: {unusual:,}." if unusual else ""
        if batch_factor > OTHER_PLATFORM:
            detail += f" Over all genes they lie {batch_factor:.1f} times as far out as usual, which lowers confidence."
        detail += " Is the platform or the tissue another than in training?"
        status = worst([status, "warn"])
    ledger.check(name, status, detail)


def check_maps(result: ScudoResult, ledger: Ledger) -> None:
    """Whether the samples could be ranked, and their signatures come from values rather than from ties."""
    maps = result.maps().values()
    mapped, tied = sum(len(part.samples) for part in maps), sum(part.tied for part in maps)
    failed = [item for entry in ledger.left_out if entry.kind in ("sample", "test sample") for item in entry.items]
    detail = f"{mapped:,} of {counted(mapped + len(failed), 'sample')} had enough distinct values to be ranked."
    if failed:
        detail += f" The others ({some(failed)}) are on no map."
    ledger.check(
        "Usable samples", grade(len(failed) / (mapped + len(failed)), warn=FEW_FAILED, fail=MANY_FAILED), detail
    )
    detail = f"In {tied:,} of {counted(mapped, 'sample')}, a signature ends among many equal values, such as zeros."
    if tied:
        detail += " The order of the genes then decides which it takes; filtering out genes at the floor avoids that."
    # The learned rule takes tied genes in one fixed order, and its cross-validation shows what that costs.
    learned = result.model is not None and result.model.panels is not None
    ledger.check("Ties in signatures", grade(tied / mapped, warn=FEW_TIED, fail=1 if learned else MOSTLY_TIED), detail)
