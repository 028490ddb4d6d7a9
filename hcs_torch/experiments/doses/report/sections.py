"""The report of a dose-response screen: potency against effect, all curves, and a card for every treatment."""

import numpy as np
import pandas as pd

from hcs_torch.arrayed.report import PLATE_COLUMNS, plate_methods, plates_section
from hcs_torch.errors import counted
from hcs_torch.experiments.doses.method.analysis import DosesResult
from hcs_torch.experiments.doses.method.bands import wells_and_lines
from hcs_torch.experiments.doses.method.titrations import AS_GIVEN, PERCENT, Z_SCORE
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.ops.curves.solver import HILL
from hcs_torch.report import Cards, Column, Lines, Menu, Part, Plot, Points, Report, Section, Table

MOST_DRAWN = 3000  # curves with their wells and band, which take about 2 MB of the page
MOST_LISTED = 20_000  # curves; the page has no room for more

COLUMNS = {
    **PLATE_COLUMNS,
    "ec50": Column("EC50", "The dose that gives half of the curve's own full effect."),
    "ec50_low": Column("EC50, from", "The lower limit of the EC50's 95% interval; empty if the wells set none."),
    "ec50_high": Column("EC50, to", "The upper limit of the EC50's 95% interval; empty if the wells set none."),
    "unit": Column("Unit", "The unit of the doses, the EC50 and the IC50."),
    "hill": Column("Hill slope", "How steep the curve is. 1 is simple binding; above 4 it is nearly a step."),
    "top": Column("Top", "The fitted response without treatment."),
    "bottom": Column("Bottom", "The fitted response at an infinite dose; above the top if the curve rises."),
    "ic50": Column("IC50", "The dose at which the curve passes half of the control's response; infinite if none does."),
    "auc": Column("Mean response", "The area under the curve over the log doses, divided by their range (AUC)."),
    "effect": Column("Effect", "The fitted response at the highest dose less that at the lowest."),
    "rss": Column("RSS", "The sum of the squared distances of the wells from the curve."),
    "active": Column("Active", "Whether the response changes with the dose by more than noise would."),
    "beyond_doses": Column("Beyond the doses", "The EC50 lies outside the tested doses, so it is a guess."),
    "bell_shape": Column(
        "Bell", "The response moves one way and then back. If only at the top doses, the fit leaves them out."
    ),
    "one_well": Column("One well", "The trend vanishes without one well, or one stray well bends the curve."),
    "doses": Column("Doses", "The number of different doses."),
    "lowest_dose": Column("Lowest dose", "The lowest dose above 0."),
    "highest_dose": Column("Highest dose", "The highest dose."),
    "scale": Column("Scale", "The unit of the responses: percent of the negative controls, z-scores, or as given."),
    "response": Column("Response", "The measurement, on the curve's scale."),
    "low": Column("From", "The lower edge of the 95% band."),
    "high": Column("To", "The upper edge of the 95% band."),
}
TERMS = {
    "95% interval": "A range that holds the true value in 95 of 100 such experiments.",
    "bell shape": "The response moves one way and then back, as when a compound precipitates or kills at high doses.",
    "active curve": "One whose response changes with the dose by more than noise would.",
}


def report(result: DosesResult, options: DosesOptions) -> Report:
    """Everything below the checks and the summary."""
    curves, titrations = result.curves.head(MOST_LISTED), result.titrations
    curves = curves if (curves["unit"] != "").any() else curves.assign(unit=None)  # an empty column is not shown
    conditions = dict.fromkeys(titrations.conditions, "A condition, under each of whose values a curve is fitted.")
    caption = "Active curves with a clear EC50 lead, the most potent first. Click a treatment to see its curves."
    if len(curves) < len(result.curves):
        caption += f" These are the first {len(curves):,} of {len(result.curves):,}; curves.csv has all."
    table = Table("Curves", curves, caption, wide=True, hit="active", file="curves.csv")
    sections = [
        Section("Potency and effect", _by_feature(result, [_potency_plot(result, curves)])),
        Section("Curves", [table]),
    ]
    if titrations.plates is not None:
        sections.append(plates_section(titrations.plates, curves["feature"].unique()))
    evidence = [*_by_feature(result, [_curve_plot(result)]), Table("Its curves", curves, wide=True, hit="active")]
    best = curves.drop_duplicates("treatment")
    facts = ["treatment", "feature", *conditions, "active", "ec50", "ec50_low", "ec50_high", "unit", "effect", "fdr"]
    return Report(
        sections,
        _methods(result, options),
        cards=[Cards("treatment", best[facts], evidence, hit="active", file="curves.csv")],
        columns={**conditions, **COLUMNS},
        terms=TERMS,
    )


def _by_feature(result: DosesResult, parts: list[Part]) -> list[Part]:
    return [Menu("Feature", "feature", parts)] if len(result.titrations.scales) > 1 else parts


def _condition(result: DosesResult, curves: pd.DataFrame) -> pd.DataFrame:
    """``curves`` with one column, ``condition``, that tells a treatment's curves apart."""
    first, *others = [curves[name] for name in result.titrations.conditions] or [curves["treatment"]]
    return curves.assign(condition=first.str.cat(others, sep=", ") if others else first)


def _titled(name: str, units: pd.Series) -> str:
    distinct = set(units.unique()) - {"", None, AS_GIVEN}
    return f"{name} ({' or '.join(sorted(distinct))})" if distinct else name


def _potency_plot(result: DosesResult, curves: pd.DataFrame) -> Plot:
    shown = _condition(result, curves)
    shown = shown.assign(ec50=shown["ec50"].clip(shown["lowest_dose"], shown["highest_dose"]))
    colour = "condition" if result.titrations.conditions else None
    return Plot(
        "Potency against effect",
        [Points(shown, "ec50", "effect", name="treatment", hit="active", colour=colour, hover=["fdr"], named=12)],
        "Further left is more potent, and further from 0 a larger effect. Grey curves are not active, so their EC50 "
        "means nothing. An EC50 beyond the doses is drawn at the last dose.",
        wide=True,
        x_title=_titled("EC50", curves["unit"]),
        y_title=_titled("Effect", curves["scale"]),
        log_x=True,
        y_lines={0: ""},
        height=440,
        file="curves.csv",
    )


def _curve_plot(result: DosesResult) -> Plot:
    drawn = _condition(result, result.curves.head(MOST_DRAWN))
    labels = drawn[["treatment", "feature", "condition"]]
    wells, lines = (part.join(labels, on="curve") for part in wells_and_lines(result, np.arange(len(drawn))))
    colour = "condition" if result.titrations.conditions else None
    caption = "Points are wells, and the band holds the true curve at each dose 95 times in 100."
    if (result.titrations.dose[result.titrations.titration == result.origin[0, 1]] == 0).any():
        caption += " Dose 0 is drawn at a tenth of the lowest dose."
    if len(drawn) < len(result.curves):
        caption += f" Only the screen's first {len(drawn):,} curves are drawn."
    return Plot(
        "Dose-response",
        [
            Lines(lines, "dose", "response", colour=colour, interval=("low", "high")),
            Points(wells, "dose", "response", colour=colour, hover=["well"]),
        ],
        caption,
        wide=True,
        x_title=_titled("Dose", drawn["unit"]),
        y_title=_titled("Response", drawn["scale"]),
        log_x=True,
        height=380,
    )


def _methods(result: DosesResult, options: DosesOptions) -> str:
    titrations = result.titrations
    scales = {
        PERCENT: "percentages of each plate's reference wells",
        Z_SCORE: "z-scores from each plate's reference wells where these lay near zero",
        AS_GIVEN: "given",
    }
    used = [words for scale, words in scales.items() if scale in set(titrations.scales)]
    by = ["treatment", "feature", *titrations.conditions]
    sentences = [
        "" if titrations.plates is None else plate_methods(titrations.plates),
        f"Responses were fitted as {', or as '.join(used)}.",
        f"For each {', '.join(by[:-1])} and {by[-1]} ({counted(len(result.curves), 'curve')}), the model y = bottom + "
        "(top − bottom) / (1 + (dose / EC50)^hill) was fitted to the single wells by least squares, with the slope "
        f"between {HILL[0]:g} and {HILL[1]:g} and the EC50 within 100-fold of the doses.",
        "95% intervals are Wald intervals on log EC50, cut by the profile of the residuals for step-like curves.",
        "A curve that turned back only at its highest one or two doses was fitted without them.",
        "Each curve was tested against a flat line by an F test, with all wells and without its most influential "
        f"one, and called active at a Benjamini-Hochberg FDR of {100 * options.fdr:g}% over all curves.",
    ]
    if result.sharing:
        sentences.append(
            f"In {counted(len(result.sharing), 'feature')}, doses strayed further from their curves than replicates "
            "from each other, and that excess variance was added to the tests and intervals."
        )
    if result.drifting:
        sentences.append(
            f"In {counted(len(result.drifting), 'feature')}, most curves shared a slight trend, so a curve's effect "
            "was also tested against the median and spread of theirs, and the larger p-value was taken."
        )
    return " ".join(filter(None, sentences))
