"""The report of M-RAM."""

import pandas as pd

from hcs_torch.arrayed.report import plate_methods, plates_section
from hcs_torch.arrayed.stage import Plates
from hcs_torch.experiments.mram.method.analysis import MramResult, is_placed
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.experiments.mram.report.cards import gene_cards
from hcs_torch.experiments.mram.report.model import hit_parts, lasso_parts, method_parts
from hcs_torch.experiments.mram.report.summary import sets_by_merit
from hcs_torch.experiments.mram.report.words import COLUMNS, TERMS
from hcs_torch.report import Cards, Choice, Report, Section, Table

MOST_SETS = 12  # in figures; the tables have them all
MOST_FEATURES = 6  # on a gene's card
MENU = "Training set"


def sections(result: MramResult, plates: Plates, options: MramOptions) -> Report:
    """New hits first, then what the screen can see, the methods side by side, the paper's models and the plates."""
    features = [
        name.removesuffix(" (feature)")
        for name in result.scores.columns.difference(["gene", "dose", "plate"], sort=False)
    ]
    shown, cards, names = [], [], []
    if not result.sets.empty:
        sets = _with_new_hits(sets_by_merit(result), result.hits)
        names = sets["training_set"][:MOST_SETS].tolist()
        heaviest = result.discriminant.drop_duplicates("training_set").set_index("training_set")["feature"][names]
        listed = result.hit_reagents.drop_duplicates("training_set").set_index("training_set")["feature"]
        features = list(dict.fromkeys([*(listed.get(name, heaviest[name]) for name in names), *features]))
        shown = _set_sections(result, sets, names)
        hits = result.hits.drop(columns="model").sort_values("in_training_set", kind="stable")
        cards = [Cards("set", sets, [Table("Hits", hits, wide=True, file="hits.csv")], hit="seen", file="sets.csv")]
    cards.insert(0, gene_cards(result, names, features[:MOST_FEATURES], options.weighting))
    mapped = [name.rpartition("@")[0] if len(plates.conditions) > 1 else name for name in features[: len(names)]]
    methods = _methods(result, plates, options)
    return Report([*shown, plates_section(plates, mapped)], methods, cards=cards, columns=COLUMNS, terms=TERMS)


def _with_new_hits(sets: pd.DataFrame, hits: pd.DataFrame) -> pd.DataFrame:
    new = hits[(hits["end"] == "top") & hits["hit"] & ~hits["in_training_set"]].groupby("training_set").head(5)
    listed = new.groupby("training_set")["gene"].agg(", ".join)
    return sets.assign(new_hits=[listed.get(name, "") for name in sets["training_set"]])


def _set_sections(result: MramResult, sets: pd.DataFrame, names: list[str]) -> list[Section]:
    long = {
        key: table[table["training_set"].isin(names)]
        for key, table in result.tables().items()
        if "training_set" in table
    }
    by_set = {
        name: {key: table[table["training_set"] == name].drop(columns="training_set") for key, table in long.items()}
        for name in names
    }
    caption = "Each known gene is hidden in turn, and ranked among other genes that were hidden with it."
    caption += f" The menus show the first {MOST_SETS} sets." if len(sets) > MOST_SETS else ""
    compared = [Choice(MENU, {name: method_parts(by_set[name]) for name in names})] if len(result.evaluation) else []
    return [
        Section("Hits", [Choice(MENU, {name: hit_parts(by_set[name]) for name in names})]),
        Section(
            "What the screen can see", [Table("Training sets", sets, caption, wide=True, hit="seen", file="sets.csv")]
        ),
        Section("Methods compared", list(compared)),
        Section("Features that the Lasso selects", [Choice(MENU, {name: lasso_parts(by_set[name]) for name in names})]),
    ]


def _methods(result: MramResult, plates: Plates, options: MramOptions) -> str:
    where = " on each plate" if options.group == "plate" else ""
    sentences = [
        plate_methods(plates),
        f"The replicate wells of each reagent were averaged. Directional RIGER (Rameseder et al. 2015) with "
        f"{options.weighting} weights scored each gene{where} in each feature, normalised by {options.draws:,} random "
        f"groups (seed {options.seed}).",
    ]
    if result.sets.empty:
        return " ".join(sentences)
    negatives = "all other library genes" if options.negatives == "library" else "the negative controls"
    sentences.append(
        f"Lasso logistic regression on these scores set each training set against {negatives}, with the penalty chosen "
        f"by cross-validation in up to {options.folds} folds."
    )
    discriminant = (
        "a linear discriminant of the genes' mean z-scores, whose covariance was shrunk halfway to the identity"
    )
    ranker = (
        discriminant
        if options.rank_with == "discriminant"
        else f"the linear predictor of the {options.rank_with} model"
    )
    shams = ", and above those of sham sets in the same pattern of wells," * is_placed(plates, options)
    direction = "that direction" if options.rank_with == "discriminant" else discriminant
    sentences.append(
        f"Genes were ranked by {ranker}. A set counted as seen if its leave-one-gene-out AUC was above chance"
        f"{shams} at p ≤ 0.01 and an FDR of 5%. In those sets, a gene was a hit at a Benjamini-Hochberg FDR of 5% "
        f"in a test of its reagents against the library along {direction}, which allowed for "
        "the gene's phenotype in other directions."
    )
    return " ".join(sentences)
