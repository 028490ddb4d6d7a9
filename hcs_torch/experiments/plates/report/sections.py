"""The report of ``plates``."""

import numpy as np
import pandas as pd

from hcs_torch.arrayed.offtargets import pool_members
from hcs_torch.arrayed.reagents import Library
from hcs_torch.arrayed.report import PLATE_COLUMNS, plate_methods, plates_section
from hcs_torch.arrayed.stage import Plates
from hcs_torch.errors import counted
from hcs_torch.experiments.plates.method.analysis import PlatesResult
from hcs_torch.experiments.plates.method.scores import treatment_names
from hcs_torch.experiments.plates.options import PlatesOptions
from hcs_torch.report import Cards, Choice, Column, Menu, Plot, Points, Report, Section, Table, volcano
from hcs_torch.report.parts import Part
from hcs_torch.tables.sequences import Strand, seed_codes, seed_names

MOST_FEATURES = 12
MOST_ROWS = 80_000  # of scores, and of wells times features; further features are only in the tables

COLUMNS = {
    **PLATE_COLUMNS,
    "effect": Column(
        "Effect (SD)", "How far the treatment moves the feature, in standard deviations, after correction."
    ),
    "direction": Column("Direction", "Whether the feature goes down (low) or up (high)."),
    "rank": Column("Rank", "The place among treatments that move this feature the same way; 1 is the surest."),
    "robust_z": Column("Robust z", "The mean of its wells' z, before any correction for seeds."),
    "percent_of_control": Column(
        "% of control", "Its wells' mean, where a plate's negative controls (or without them, its samples) are 100."
    ),
    "unconfirmed": Column("Unconfirmed", "Whether the score rests on one well."),
    "sequence": Column("Sequence", "The reagent's sequence, as the input gives it."),
    "seed": Column("Seed", "Bases 2 to 8 of the guide strand."),
    "transcript": Column("Transcript", "The transcript, as the FASTA file names it."),
    "matched": Column("Active seeds", "The seeds of active reagents that match the transcript."),
    "expected": Column("Expected", "How many of them would match by chance."),
}
TERMS = {
    "seed": "Bases 2 to 8 of an siRNA's guide strand, through which it also silences genes that it was not made for.",
    "off-target": "An effect of a reagent on a gene other than the one it was made for.",
    "unconfirmed": "Resting on one well, which cannot tell an effect from an accident.",
}


def sections(result: PlatesResult, plates: Plates, library: Library, options: PlatesOptions) -> Report:
    """The hits, each feature's scores, seeds, off-targets and plates, and a card for every treatment."""
    columns = _shown_columns(result, plates, library)
    scores = result.scores[result.scores["feature"].isin(columns["name"])]
    scores = scores.astype(dict.fromkeys(scores.select_dtypes("category"), "str"))
    scores = scores.assign(hit=scores["fdr"] <= options.fdr).sort_values("p", kind="stable")
    by_feature = {name: [_feature_table(scores[scores["feature"] == name], options.fdr)] for name in columns["name"]}
    parts: list[Part] = [Choice("Feature", dict(by_feature))]
    if rest := len(library.columns) - len(columns):
        parts.append(f"These features have the most hits; scores.csv has {counted(rest, 'more feature')}.")
    if len(library.columns) > 1 and len(result.hits):
        parts.append(Table("Hits in all features", result.hits[:MOST_ROWS], wide=True, file="hits.csv"))

    names = np.append(treatment_names(library.reagents).to_numpy(object), "")[library.unit]
    treatment = pd.Series(names, plates.wells.index, dtype=object)
    shown = [
        Section("Hits", parts),
        Section("Off-target effects", _off_targets(result, columns, options.fdr)),
        plates_section(plates, columns["feature"], treatment),
    ]
    cards = [_cards(result, scores, _wells(plates, columns, treatment))]
    if len(result.seeds) and len(seeds := result.seeds[result.seeds["fdr"] <= options.fdr]):
        cards.append(_seed_cards(seeds, library, options.strand_or(plates.strand)))
    return Report(shown, _methods(result, plates, options), cards=cards, columns=COLUMNS, terms=TERMS)


def _shown_columns(result: PlatesResult, plates: Plates, library: Library) -> pd.DataFrame:
    """The features with the most hits, as many as the page has room for."""
    counts = library.columns["name"].map(result.hits["feature"].value_counts()).fillna(0)
    room = min(max(MOST_ROWS * len(plates.conditions) // len(plates.wells), 1), MOST_FEATURES)
    return library.columns.loc[counts.sort_values(ascending=False, kind="stable").index[:room]]


def _feature_table(scores: pd.DataFrame, fdr: float) -> Table:
    table = scores.drop(columns=["feature", "condition", "dose"], errors="ignore")
    plot = volcano(table, "effect", fdr, name="treatment", colour="direction", file="scores.csv")
    return Table("Treatments", table, wide=True, filters=["direction"], plots=[plot], file="scores.csv")


def _off_targets(result: PlatesResult, columns: pd.DataFrame, fdr: float) -> list[Part]:
    meanings = {
        "effect": Column(
            "Effect (SD)",
            "What was taken off reagents with this seed. It is shrunk towards 0 where few have it, or where seeds "
            "matter little in the feature; p is from their own scores.",
        ),
        "direction": Column("Direction", "The end of the feature at which the matching reagents lie."),
    }
    tables = (
        ("Seeds", result.seeds, "Reagents of different genes that share a seed and a phenotype.", "seeds.csv"),
        ("Transcripts", result.offtargets, "Transcripts that the seeds of active reagents match.", "offtargets.csv"),
    )
    parts: list[Part] = []
    for title, table, caption, file in tables:
        if len(table):
            rows = table[table["feature"].isin(columns["name"])][:MOST_ROWS]
            parts.append(Table(title, rows, caption, wide=True, hit=rows["fdr"] <= fdr, columns=meanings, file=file))
    return parts


def _wells(plates: Plates, columns: pd.DataFrame, treatment: pd.Series) -> pd.DataFrame:
    """A row a sample well and shown feature."""
    wells = plates.wells.assign(treatment=treatment)
    wells = wells[(wells["role"] == "sample") & (treatment != "")]
    has_sequences = (wells["sequence"] != wells["reagent"]).any() and (wells["sequence"] != "").any()
    about = ["treatment", "reagent", *["sequence"] * bool(has_sequences), "plate", "well"]
    parts = []
    for name, condition, at in zip(columns["name"], columns["condition"], columns["at"], strict=True):
        rows = wells.loc[wells["condition"] == condition, about]
        parts.append(rows.assign(feature=name, z=plates.z[at].numpy()[rows.index]))
    return pd.concat(parts, ignore_index=True)


def _cards(result: PlatesResult, scores: pd.DataFrame, wells: pd.DataFrame) -> Cards:
    evidence = pd.concat([result.hits[:MOST_ROWS].assign(hit=True), scores[~scores["hit"]]], ignore_index=True)
    best = evidence.drop_duplicates("treatment")
    points = Points(wells, "z", "reagent", name="plate", hover=["well"])
    plot = Plot("Its wells", [points], "A point a well, before any correction for seeds.", x_lines={0: ""})
    parts: list[Part] = [Menu("Feature", "feature", [plot, Table("Wells", wells, file="wells.parquet")])]
    if len(evidence) > len(best):
        parts.append(Table("In each feature", evidence, wide=True, file="scores.csv"))
    return Cards("treatment", best, parts, file="scores.csv")


def _seed_cards(seeds: pd.DataFrame, library: Library, strand: Strand) -> Cards:
    """A card for each of the ``seeds``, with the reagents that carry it."""
    reagents = library.reagents[["reagent", "sequence"]].assign(treatment=treatment_names(library.reagents))
    carriers = reagents.assign(sequence=reagents["sequence"].map(pool_members)).explode("sequence").dropna()
    codes = seed_codes(carriers["sequence"].tolist(), strand)
    carriers = carriers[codes >= 0].assign(seed=seed_names(codes[codes >= 0]))
    carriers = carriers.loc[carriers["seed"].isin(seeds["seed"]), ["seed", "treatment", "reagent", "sequence"]]
    return Cards("seed", seeds, [Table("Reagents with this seed", carriers.astype("str"), wide=True)], file="seeds.csv")


def _methods(result: PlatesResult, plates: Plates, options: PlatesOptions) -> str:
    by_controls = plates.features["by_controls"][plates.features["usable"]]
    null = "the negative controls" if by_controls.all() else "the bulk of treatments"
    null += " (the negative controls, where those set the centre)" if 0 < by_controls.sum() < len(by_controls) else ""
    sentences = [plate_methods(plates)]
    if len(result.seeds):
        sentences.append(
            "Seed effects (bases 2 to 8 of the guide strand, and four shorter words within them) were fitted as random "
            "effects crossed with the gene, and subtracted."
        )
    sentences.append(
        f"A treatment's effect is the mean of its reagents' mean z. It was tested against {null}, two-sided, with the "
        "variances and tails of the screen's replicate wells and reagents, and again without its most extreme "
        f"reagent or well. Hits have a Benjamini-Hochberg FDR of at most {100 * options.fdr:g}%"
        + (", both within their feature and over all features." if result.scores["feature"].nunique() > 1 else ".")
    )
    if len(result.offtargets):
        sentences.append(
            f"{counted(result.offtargets['transcript'].nunique(), 'transcript')} were tested as off-targets by GESS "
            "(Sigoillot et al. 2012), counting each distinct seed once and taking the most extreme 3% as active."
        )
    return " ".join(sentences)
