"""``plates`` from corrected plates to its tables."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import torch

from hcs_torch.arrayed.model import FEWEST_CONTROL_DEGREES
from hcs_torch.arrayed.offtargets import offtarget_table, seed_members
from hcs_torch.arrayed.reagents import Library, group_reagents, reagent_means
from hcs_torch.arrayed.stage import Plates
from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.plates.method.scores import score_table
from hcs_torch.experiments.plates.method.seeds import correct_seeds
from hcs_torch.experiments.plates.options import PlatesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.plates.position import FEWEST_TREATMENTS
from hcs_torch.ops.sort import median, robust_sd
from hcs_torch.run.offers import Offer, RankingOffer
from hcs_torch.run.result import Result, empty_table
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

MOST_UNCONFIRMED = 0.1  # of treatments; a few always lose a well
FAR_CONTROLS = 3.0  # SDs between the negative controls and the samples, at which the controls would be hits
MOST_HITS = 0.25  # of a feature's treatments, beyond which their bulk is a poor null


@dataclass(repr=False)
class PlatesResult(Result):
    """The tables of a run, named as their files are."""

    scores: pd.DataFrame  # a row a treatment and feature
    hits: pd.DataFrame  # those of them within the FDR, the most significant first
    plates: pd.DataFrame  # each plate's verdict
    quality: pd.DataFrame  # Z', SSMD and replicate correlation by plate and feature
    wells: pd.DataFrame  # corrected z-scores
    ledger: Ledger
    seeds: pd.DataFrame = empty_table()
    offtargets: pd.DataFrame = empty_table()

    def offers(self) -> list[Offer]:
        """Each feature's two rankings: of the treatments that lower it, and of those that raise it."""
        by = ("feature", "direction")
        return [RankingOffer(table="scores", item="treatment", by=by, side="direction", score="effect", fdr="fdr")]


def call_hits(
    plates: Plates, transcripts: Mapping[str, str] | None, options: PlatesOptions, ledger: Ledger
) -> tuple[PlatesResult, Library]:
    """Score every treatment, after removing seed effects if the reagents have sequences."""
    device = choose_device(options.device)
    with ledger.stage("arrange"):
        library = group_reagents(plates, False, ledger)
        reagents, names = library.reagents[library.reagents["role"] == SAMPLE], library.columns["name"]
        sequences = reagents["sequence"]
        strand = options.strand_or(plates.strand)
        members = seed_members(sequences.tolist(), strand, device, ledger) if (sequences != "").any() else None
    if members is None and (transcripts or options.columns.get("sequence", "none") != "none"):
        found = f" (found: {some(sequences[sequences != ''], 3)})" if (sequences != "").any() else ""
        raise InputError(f"no reagent has a nucleotide sequence{found}; name their column with columns.sequence")

    by_seeds, tables = None, {}
    if members is not None:
        with ledger.stage("seeds"):
            values = reagent_means(plates, library, device)[:, : len(reagents)]
            gene = torch.tensor(pd.factorize(reagents["gene"])[0], device=device)
            by_seeds, tables["seeds"] = correct_seeds(values, names, gene, members, ledger)
            if transcripts:
                tables["offtargets"] = offtarget_table(values, names.tolist(), members, transcripts)
    with ledger.stage("score"):
        scores = score_table(plates, library, by_seeds, device)
    hits = scores[scores["fdr"] <= options.fdr].sort_values("p", kind="stable", ignore_index=True)
    hits = hits.astype(dict.fromkeys(hits.select_dtypes("category"), "str"))
    _check_confirmation(scores, hits, ledger)
    _check_null(plates, library, hits, ledger)

    needless = [] if len(plates.conditions) > 1 else ["condition"]
    result = PlatesResult(
        scores=scores,
        hits=hits,
        plates=plates.quality.runs.drop(columns=needless),
        quality=plates.quality.by_feature.drop(columns=needless),
        wells=plates.table().drop(columns=needless),
        ledger=ledger,
        **tables,
    )
    return result, library


def _check_confirmation(scores: pd.DataFrame, hits: pd.DataFrame, ledger: Ledger) -> None:
    share, lone_hits = scores["unconfirmed"].mean(), hits["treatment"][hits["unconfirmed"]].nunique()
    if share <= MOST_UNCONFIRMED and not lone_hits:
        detail = (
            f"A typical treatment has {scores['wells'].median():.0f} wells; two are the least that can confirm a hit."
        )
        ledger.check("Confirmation", "pass", f"{detail} No hit rests on one well.")
        return
    ledger.check(
        "Confirmation",
        "warn",
        f"{share:.0%} of the scores, and {counted(lone_hits, 'hit')}, rest on one well, with no replicate. One well "
        "cannot tell an effect from an accident, so they are marked unconfirmed; test them again.",
    )


def _distance_from_controls(plates: Plates) -> torch.Tensor:
    """Between each feature's samples and negative controls, in SDs of those that vary less."""
    distance, negatives = median(plates.control).abs(), plates.wells[plates.wells["role"] == NEGATIVE]
    if len(negatives) - negatives["run"].nunique() >= FEWEST_CONTROL_DEGREES:
        scatter = robust_sd(plates.z[:, negatives.index.tolist()] - plates.control[:, negatives["run"].tolist()])
        scatter = scatter.maximum(plates.least_sd())
        distance /= scatter.clamp(max=1).where(scatter > 0, 1)
    return distance.nan_to_num_()


def _check_null(plates: Plates, library: Library, hits: pd.DataFrame, ledger: Ledger) -> None:
    """Whether the wells that stood for no effect can do so."""
    name, treatments = "Reference wells", int((library.groups["role"] == SAMPLE).sum())
    by_controls = plates.features["by_controls"].to_numpy()[library.columns["at"]]
    counts = hits["feature"].value_counts().reindex(library.columns["name"][~by_controls], fill_value=0)
    samples = plates.wells[plates.wells["role"] == SAMPLE].drop_duplicates(["run", "gene", "dose_label"])
    on_a_plate = samples.groupby("run").size().median()
    remedy = "If most are active, effects are understated; name negative controls and set centre=controls."
    if by_controls.all():
        ledger.check(
            name, "pass", "The plates hold few or mostly active samples, so the negative controls mark no effect."
        )
    elif by_controls.any():
        names = some(library.columns["name"][by_controls], 3)
        ledger.check(
            name,
            "warn",
            f"Most samples differ from the negative controls in {names}, so there the controls mark no effect. If the "
            "controls have an effect of their own, those hits are false; set centre=samples.",
        )
    elif on_a_plate < FEWEST_TREATMENTS:
        ledger.check(
            name, "warn", f"The samples mark no effect, but a plate has only {on_a_plate:.0f} treatments. {remedy}"
        )
    elif (apart := _distance_from_controls(plates)).max() > FAR_CONTROLS:
        feature = plates.features["name"].iloc[int(apart.argmax())]
        detail = f"The samples mark no effect, but lie {apart.max():.1f} SDs from the negative controls in {feature}"
        ledger.check(
            name,
            "warn",
            f"{detail}; under {FAR_CONTROLS:g} is usual. Either the controls have an effect of their own, which does "
            "no harm, or nearly all samples are active; then set centre=controls.",
        )
    elif counts.max() > MOST_HITS * treatments:
        ledger.check(
            name, "warn", f"The samples mark no effect, yet {counts.max() / treatments:.0%} are hits. {remedy}"
        )
    else:
        detail = (
            f"The bulk of the samples marks no effect: at most {counts.max() / treatments:.1%} are hits in a feature"
        )
        ledger.check(name, "pass", f"{detail}, and up to {MOST_HITS:.0%} is safe.")
