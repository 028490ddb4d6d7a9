"""Whether the screen worked: depth, evenness, replicates, genes that every cell needs, and the null."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.hitselect.method.contrasts import ROLES, Contrast
from hcs_torch.experiments.hitselect.method.scores import Scores
from hcs_torch.experiments.hitselect.method.tables import Tables
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger, Status, grade, worst
from hcs_torch.ops.pooled.replicates import FEWEST_ESSENTIAL, RELATED, UNRELATED
from hcs_torch.tables.values import span

SHALLOW, TOO_SHALLOW = 50, 10  # reads a guide: counting alone then adds a noise of 14%, and of 32%
UNEVEN, TOO_UNEVEN = 0.2, 0.4  # Gini index of a control's log counts; a plasmid pool has about 0.1
POOR = 3.0  # times the noise variance of its best replicate
WEAK_DROP, NO_DROP = 0.85, 0.7  # how often an essential gene is more depleted than another gene
RICH = 0.35  # share of the genes that are hits in one direction, beyond which the neutral ones may be the minority
GC_BIAS = 0.15  # ln: half of a guide's usual noise, beyond which the PCR of the two sides differed
_START = re.compile(
    r"(?i)plasmid|pdna|library|initial|start|baseline|input|(?<![a-z])(t|d|day|time|week)[ _-]?0+(?!\.?\d)"
)
_VEHICLE = re.compile(r"(?i)dmso|veh|pbs|mock|untreated|unsorted|solvent|etoh|ethanol|saline|no.?(drug|dox)")


def replicate_weights(scores: Scores, contrasts: Sequence[Contrast], replicates: int) -> pd.DataFrame:
    """A row a contrast and sample: its noise, its weight in its group, and what was found of it."""
    if not scores.weight.numel():
        return pd.DataFrame()
    rows = [
        (row, place * replicates + at, contrast.name, name, ROLES[place] if place < 2 or contrast.initial else "other")
        for row, contrast in enumerate(contrasts)
        for place, group in enumerate(contrast.groups)
        for at, name in enumerate(group)
    ]
    table = pd.DataFrame(rows, columns=["row", "slot", "contrast", "sample", "role"])
    row = table.pop("row").to_numpy()
    noise, weight, misplaced = (
        part.numpy()[row, table["slot"]] for part in (scores.noise, scores.weight, scores.misplaced)
    )
    best = pd.Series(noise).groupby([row, table["slot"] // replicates]).transform("min")
    verdicts = {
        "swapped": misplaced & (weight == 0),
        "doubtful": misplaced,
        "noisy": (noise > POOR * best) | (weight == 0),
    }
    return table.assign(
        noise=np.sqrt(noise), weight=weight, verdict=np.select([*verdicts.values()], [*verdicts], "good")
    )


def check_screen(
    tables: Tables, samples: pd.DataFrame, weights: pd.DataFrame, options: HitselectOptions, ledger: Ledger
) -> None:
    """Record the checks of a run."""
    by_sample = samples.set_index("sample")
    _check_depth(by_sample, ledger)
    _check_evenness(by_sample, tables.contrasts, ledger)
    _check_replicates(by_sample, weights, tables, ledger)
    _check_essential_genes(tables, options.fdr, ledger)
    _check_null(tables, options.fdr, ledger)
    _check_gc_bias(tables, ledger)


def _check_depth(samples: pd.DataFrame, ledger: Ledger) -> None:
    depth = samples["reads"] / samples["guides"]
    detail = (
        f"The samples have {span(depth, ',.0f')} read{'s' * (round(depth.max()) != 1)} a guide; 200 or more are usual."
    )
    if len(shallow := depth[depth < SHALLOW].sort_values()):
        detail += f" Too few in {some(shallow.index)}: the test allows for that, but weak hits will be missed."
    ledger.check("Sequencing depth", grade(depth.min(), warn=SHALLOW, fail=TOO_SHALLOW), detail)


def _check_evenness(samples: pd.DataFrame, contrasts: Sequence[Contrast], ledger: Ledger) -> None:
    starts = samples.loc[[*dict.fromkeys(name for one in contrasts for name in one.initial or one.control)]]
    detail = (
        f"Before treatment, the Gini index is {span(starts['gini'], '.2f')} and {span(starts['zero_share'], '.1%')} "
        f"of the guides have no read; an index below {UNEVEN} is usual."
    )
    if len(uneven := starts.index[starts["gini"] > UNEVEN]):
        detail += (
            f" Many guides were lost in {some(uneven)}. Scarce guides count for less, so their genes may be missed."
        )
    ledger.check("Library evenness", grade(starts["gini"].max(), warn=UNEVEN, fail=TOO_UNEVEN), detail)


def _check_gc_bias(tables: Tables, ledger: Ledger) -> None:
    if tables.library.gc is None or not len(bias := tables.scores.gc_bias.flatten().numpy()):
        return
    detail = "The guides' effects hardly vary with their GC content, as is usual."
    if bias.any():
        detail = (
            f"The guides' effects vary with their GC content by an sd of up to {bias.max():.2f} (ln); under {GC_BIAS} "
            "is usual. That was taken off, so a gene's GC content does not make it a hit."
        )
    ledger.check("GC bias", "warn" if bias.max() > GC_BIAS else "pass", detail)


def _check_replicates(samples: pd.DataFrame, weights: pd.DataFrame, tables: Tables, ledger: Ledger) -> None:
    correlation = samples["replicate_r"].dropna()
    findings: list[tuple[Status, str]] = []
    if len(correlation):
        text = f"Replicates' log counts correlate by {span(correlation, '.2f')}; {RELATED} or more is usual."
        loose = correlation[correlation < RELATED].sort_values().index
        status = grade(correlation.groupby(correlation < RELATED).max().min(), warn=RELATED, fail=UNRELATED)
        findings.append((status, f"{text} It is lower for {some(loose)}." if len(loose) else text))
    if alone := [one.name for one in tables.contrasts if len(one.treated) == 1 and not one.further]:
        findings.append(("warn", f"There is one treated sample in {some(alone)}, so its own accidents pass for hits."))
    if len(weights):
        findings += _of_verdicts(weights, ledger)
        findings += _of_lone_effects(weights, tables, ledger)
    if findings:
        statuses, texts = zip(*findings, strict=True)
        ledger.check("Replicate agreement", worst(statuses), " ".join(texts))


def _places(weights: pd.DataFrame, chosen: pd.Series) -> list[str]:
    several = weights["contrast"].nunique() > 1
    return [f"{row.sample} in {row.contrast}" if several else row.sample for row in weights[chosen].itertuples()]


def _of_verdicts(weights: pd.DataFrame, ledger: Ledger) -> list[tuple[Status, str]]:
    verdict, left_out = weights["verdict"], weights["weight"] == 0
    ledger.leave_out("sample", "swapped, or far noisier than its replicates", _places(weights, left_out))
    findings: list[tuple[pd.Series, Status, str]] = [
        (
            verdict == "swapped",
            "fail",
            "looks like the other side of its contrast and was left out: check for swapped labels.",
        ),
        (
            verdict == "doubtful",
            "fail",
            "looks like the other side of its contrast. Either labels were swapped, or replicates have effects of "
            "their own, as batches and donors do. Genes that only one shows were not called. If you know that a "
            "sample is at fault, leave it out.",
        ),
        ((verdict == "noisy") & left_out, "warn", "is far noisier than its replicates and was left out."),
        ((verdict == "noisy") & ~left_out, "warn", "is noisier than its replicates and counts for less."),
    ]
    return [(status, f"{some(_places(weights, rows))} {text}") for rows, status, text in findings if rows.any()]


def _of_lone_effects(weights: pd.DataFrame, tables: Tables, ledger: Ledger) -> list[tuple[Status, str]]:
    lone = tables.scores.lone.numpy() * ~tables.library.control
    row, gene = lone.nonzero()
    if not len(row):
        return []
    sample = dict(zip(zip(weights["contrast"], weights["slot"], strict=True), weights["sample"], strict=True))
    samples = [sample[tables.contrasts[at].name, slot - 1] for at, slot in zip(row, lone[row, gene], strict=True)]
    places = (f"{name} in {where}" for name, where in zip(tables.library.genes[gene], samples, strict=True))
    ledger.leave_out("replicate of a gene", "no other replicate shows its effect", places)
    most = some(pd.Series(samples).value_counts().index, 3)
    return [("pass", f"{counted(len(row), 'effect')} showed in one replicate alone ({most}), and did not count.")]


def _check_essential_genes(tables: Tables, fdr: float, ledger: Ledger) -> None:
    """They drop out as cells grow, so they say nothing where a drug is set against its vehicle."""
    essential, others = tables.library.essential, ~tables.library.essential & ~tables.library.apart
    rows = [at for at, one in enumerate(tables.contrasts) if _may_be_dropout(one)]
    if essential.sum() < FEWEST_ESSENTIAL or not others.any() or not rows:
        return
    effects = tables.scores.matrix.nan_to_num().numpy()
    lower = np.array(
        [1 - np.sort(row[others]).searchsorted(row[essential]).mean() / others.sum() for row in effects[rows]]
    )
    called = (tables.scores.fdr[:, 1].numpy()[rows][:, essential] <= fdr).mean(1)
    detail = (
        f"Of {essential.sum()} genes of the ribosome, the proteasome and RNA polymerase II, {span(called, '.0%')} are "
        f"depleted hits, and they drop further than {span(lower, '.0%')} of the other genes; in a dropout screen, "
        f"{WEAK_DROP:.0%} or more is usual."
    )
    names = np.array([tables.contrasts[at].name for at in rows])
    from_start = np.array([all(map(_START.search, tables.contrasts[at].control)) for at in rows])
    risen = lower < 1 - WEAK_DROP
    if len(weak := names[lower.argsort()][np.sort(lower) < WEAK_DROP]):
        detail += (
            f" They drop too little in {some(weak)}. If the control is from the start of the screen, editing or "
            "selection was weak, and a lack of hits there means nothing. If it grew as long as the treated cells, all "
            "is well."
        )
    if risen.any():
        detail += f" They rise in {some(names[risen])}: control and treated may be the wrong way round."
    sure = (from_start & (lower < NO_DROP)) | risen
    ledger.check("Essential genes", "fail" if sure.any() else "warn" if len(weak) else "pass", detail)


def _may_be_dropout(contrast: Contrast) -> bool:
    return not contrast.initial and not contrast.further and not any(map(_VEHICLE.search, contrast.control))


def _check_null(tables: Tables, fdr: float, ledger: Ledger) -> None:
    scores, library = tables.scores, tables.library
    share = ((scores.fdr <= fdr).sum(2).amax(1) / (~library.apart).sum()).numpy()
    by_controls = np.full(len(share), library.null_from_controls)
    if scores.null_from_controls.numel():
        by_controls = scores.null_from_controls[:, 0].numpy()
    status: Status = "pass"
    null = "the named controls" if by_controls.all() else "the genes that look neutral"
    null += ", or the named controls" if by_controls.any() and not by_controls.all() else ""
    detail = f"Genes were tested against {null}, and {span(share, '.1%')} are hits in the commoner direction; "
    detail += f"under {RICH:.0%} is usual."
    if (share[~by_controls] > RICH).any():
        status = "warn"
        detail += " So many that the neutral genes may have been mistaken: name some in control_genes, to be sure."
    if scores.control_gap.numel() and not by_controls.all():
        gap = scores.control_gap[:, 0].numpy()[~by_controls]
        detail += (
            f" The controls lie {span(np.nan_to_num(gap), '+.2f')} (ln) from the bulk of the genes. A small gap is "
            "the cost of cutting, and was not taken for depletion; null_from=controls does take it so."
        )
    if by_controls.any() and library.cut_nowhere:
        status = "warn"
        detail += " The controls seem to cut nowhere, so the cost of cutting can pass for slight depletion."
    ledger.check("Neutral genes", status, detail)
