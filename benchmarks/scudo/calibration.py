"""How often SCUDO's claims are wrong in flawed studies: its sure calls, its lead over chance, and its markers."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.scudo import studies
from benchmarks.scudo.studies import EFFECT, TRAINING, Flaw
from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import scudo

TWO_GROUPS = (TRAINING // 2,) * 2
SEVERAL = (
    studies.confounded_batch,
    partial(studies.repeats, shared=0.5, each=2),
    studies.degraded_rna,
    studies.unequal_depth,
)


def trial(
    seed: int,
    planted: bool,
    *,
    flaws: tuple[Flaw, ...],
    sizes: tuple[int, ...],
    effect: float,
    statuses: tuple[str, ...],
) -> Trial:
    """The items are each new sample with each group, the inert genes, and without a disease that the groups differ."""
    study = studies.simulate(seed, effect * planted, sizes)
    for flaw in flaws:
        flaw(study)
    values = pd.DataFrame(study.values).add_prefix("sample ")
    labels = study.labels.assign(sample=values.columns[~study.is_new])
    result = scudo(values.loc[:, ~study.is_new], labels, values.loc[:, study.is_new], seed=seed, progress=False)

    groups, calls = np.arange(len(sizes)), result.predictions
    real = ((study.group[study.is_new, None] == groups) & planted).ravel()
    sure = (calls["predicted"].where(calls["status"].isin(statuses)).to_numpy()[:, None] == groups.astype(str)).ravel()
    lead = result.checks.set_index("name")["status"]["Accuracy against chance"]
    differ = lead == "pass" or (result.features["adjusted_p"] <= 0.05).any()
    called = np.r_[sure, differ and not planted]
    # A gene that is no marker has no p-value to mislead with.
    markers = result.features.set_index(result.features["gene"].astype(int))
    p = markers["p"].reindex(np.flatnonzero(~study.effects.any(1)), fill_value=1).to_numpy()
    return Trial(
        real=np.r_[real, False, np.zeros(len(p), bool)],
        called=np.r_[called, np.zeros(len(p), bool)],
        p=np.r_[np.full(len(called), np.nan), p],
        ledger=result.ledger,
    )


def scenario(
    *flaws: Flaw,
    power: float,
    sizes: tuple[int, ...] = TWO_GROUPS,
    effect: float = EFFECT,
    statuses: tuple[str, ...] = ("sure",),
    quick: int = 0,
) -> Scenario:
    """A study with these ``flaws``, in which the share ``power`` of the new samples must get a right call."""
    run = partial(trial, flaws=flaws, sizes=sizes, effect=effect, statuses=statuses)
    return Scenario(run=run, least_power=power, quick=quick, also_empty="doubtful" not in statuses)


CALIBRATION = Calibration(
    call=(
        "A call is a new sample whose status is sure; it is wrong if it names another group, or the sample has none. "
        "Without hits every such call is wrong, and so are a passed check of accuracy against chance and a marker "
        "with an adjusted p-value up to 0.05. "
        "The p-values are the markers'."
    ),
    level=0.1,
    seeds=10,
    scenarios={
        "clean": scenario(power=0.5, quick=4),
        "weak signal": scenario(power=0.2, effect=0.65),
        "heavy tails": scenario(studies.heavy_tails, power=0.12),
        "drift and smears": scenario(studies.drift_and_smears, power=0.3),
        "batches": scenario(studies.batches, power=0.4, sizes=(20, 20, 20), effect=1.5),
        "failed samples": scenario(studies.failed_samples, power=0.4),
        "duplicates": scenario(studies.repeats, power=0.5, effect=1.5),
        "unequal depth": scenario(studies.unequal_depth, power=0.7, effect=1.5),
        "several biopsies a patient": scenario(partial(studies.repeats, shared=0.35), power=0.6, effect=1.2),
        "batch partly follows group": scenario(studies.confounded_batch, power=0.55, effect=1.5, quick=4),
        "batch is the group": scenario(partial(studies.confounded_batch, share=1), power=0),
        "depth follows group": scenario(studies.depth_follows_group, power=0.55, effect=1.5),
        "wrong labels": scenario(studies.wrong_labels, power=0.12, effect=1.5),
        "degraded RNA": scenario(studies.degraded_rna, power=0.35),
        # One sample from another platform cannot be told from one of another tissue, so it is seldom sure.
        "another platform": scenario(studies.other_platform, power=0),
        "another platform, doubtful calls too": scenario(
            studies.other_platform, power=0.75, effect=2.5, statuses=("sure", "doubtful")
        ),
        "another tissue": scenario(studies.other_tissue, power=0.7, effect=2.5),
        "ten samples a donor": scenario(studies.named_donors, power=0.7, effect=2),
        "noise follows group": scenario(studies.noise_follows_group, power=0.5, effect=1.5),
        "noise follows group, large study": scenario(studies.noise_follows_group, power=0.4, sizes=(100, 100)),
        "silent patients": scenario(studies.silent_patients, power=0.2, effect=2),
        "contaminated samples": scenario(studies.contaminated, power=0.3),
        "a disease absent from training": scenario(studies.absent_disease, power=0.8, effect=1.5, quick=3),
        "low values missing": scenario(studies.detection_limit, power=0.5),
        "very unequal groups": scenario(power=0.35, sizes=(72, 8), effect=1.2),
        "several at once": scenario(*SEVERAL, power=0.45, effect=2.5),
        # Wrong labels then make up half of each batch's minority, by which alone the groups can be compared.
        "several, and wrong labels": scenario(*SEVERAL, studies.wrong_labels, power=0, effect=2.5),
    },
)
