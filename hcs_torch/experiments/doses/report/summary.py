"""The curves in a few sentences."""

import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.doses.method.analysis import FLAGS, DosesResult, is_determined
from hcs_torch.experiments.doses.options import DosesOptions

NAMED = 3  # treatments


def headline(result: DosesResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    active = result.curves[result.curves["active"]]
    return {"curves": len(result.curves), "active": len(active), "flagged": int(active[FLAGS].any(axis=1).sum())}


def summarise(result: DosesResult, options: DosesOptions) -> list[str]:
    """What responds, how potently, and what to do next."""
    curves = result.curves
    active = curves[curves["active"]]
    fitted = f"Fitted {counted(len(curves), 'curve')} for {counted(curves['treatment'].nunique(), 'treatment')}."
    if active.empty:
        return [
            f"{fitted} None changes with the dose by more than noise would, so their EC50s mean nothing.",
            "If you expected an effect, try higher doses or more replicates.",
        ]
    lines = [
        f"{fitted} The response changes with the dose in {counted(len(active), 'curve')} of "
        f"{counted(active['treatment'].nunique(), 'treatment')}; expect at most {100 * options.fdr:g}% of these to be "
        f"chance.{' The EC50s of the other curves mean nothing.' if len(active) < len(curves) else ''}"
    ]
    # Of a treatment's many features, the one that looks most potent does so by chance. The surest speaks for it.
    surest = active[is_determined(active)].sort_values("p", kind="stable")
    best = surest.drop_duplicates(["treatment", *result.titrations.conditions]).sort_index()
    best = best.drop_duplicates("treatment").head(NAMED)
    if len(best):
        several = len(result.titrations.scales) > 1
        where = [*(["feature"] if several else []), *result.titrations.conditions]
        potencies = "; ".join(_potency(curve, where) for _, curve in best.iterrows())
        lines.append(f"The most potent with a clear EC50: {potencies}.")
    if active[FLAGS].any(axis=None):
        kinds = ("with an EC50 beyond the doses", "with a bell shape", "decided by one well")
        doubts = [
            f"{active[flag].sum():,} {kind}" for flag, kind in zip(FLAGS, kinds, strict=True) if active[flag].any()
        ]
        lines.append(f"Look at the wells of the flagged active curves before you quote them: {', '.join(doubts)}.")
    return [*lines, "Confirm the best with a fresh dilution series centred on their EC50."]


def _potency(curve: pd.Series, where: list[str]) -> str:
    context = f" ({', '.join(curve[where])})" if where else ""
    amount = f"{curve['ec50']:.2g} {curve['unit']}".strip()
    interval = f"95% interval {curve['ec50_low']:.2g} to {curve['ec50_high']:.2g}"
    return f"{curve['treatment']}{context} with an EC50 of {amount} ({interval})"
