"""What columns and terms mean. The page shows it on hover; an experiment adds its own to the common ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from markupsafe import Markup


@dataclass(frozen=True)
class Column:
    """A column's heading, with its unit, and what it means. With ``percent``, a share of 0.05 is shown as 5%."""

    heading: str
    about: str
    percent: bool = False


# By a column's name, or by a pattern such as "effect_*". A plain string is the explanation, under the column's name.
Columns = Mapping[str, Column | str]

TERMS = {
    "FDR": "False discovery rate: the share of false hits to expect in a list. At 5%, about 5 hits in 100 are false.",
    "p-value": "How often chance alone would give a result this strong. It does not allow for the number of tests.",
    "AUC": "Area under the ROC curve: how often a true case ranks above another. 0.5 is chance and 1 is perfect.",
    "AUPR": "Area under the precision-recall curve: 1 if all true cases lead the ranking; chance is their share.",
    "ROC": "The share of true cases found against the share of others let in, as the cut moves down a ranking.",
    "average precision": "The share of true cases in the list, averaged over cuts at each true case. 1 is perfect.",
    "Z'": "How far apart positive and negative controls are, given their noise. Above 0.5 is excellent; below 0 they "
    "overlap.",
    "SSMD": "Strictly standardised mean difference: the difference from the controls over its standard deviation. "
    "Beyond 3, either way, is a strong effect.",
    "robust z": "The distance from the median, in standard deviations that are estimated so that outliers do not "
    "inflate them.",
    "Gini": "How unevenly the reads are spread over the guides: 0 is even, and 1 is all reads on one guide.",
    "log2 fold change": "The change in doublings: 1 is twice as much, and -1 is half as much.",
    "cross-validation": "Each part of the data is predicted by a model that was trained without it.",
    "cross-validated": "Measured on data that the model was not trained on.",
    "balanced accuracy": "The share of right predictions, averaged over the groups so that each counts equally.",
    "penetrance": "The share of cells that look unlike the control cells.",
    "EC50": "The dose that gives half of the full effect.",
    "IC50": "The dose at which the response falls to half of the control's.",
    "mAP": "Mean average precision: how well profiles that belong together find each other. 1 is perfect.",
    "PCA": "Principal component analysis: the few directions in which the data vary most.",
    "SVM": "Support vector machine: a model that draws a boundary around or between groups.",
    "Lasso": "A linear model that keeps only the features that help it to predict.",
}

COLUMNS: Columns = {
    "gene": Column("Gene", "The gene, as the input names it."),
    "guide": Column("Guide", "The guide RNA or hairpin, as the library names it."),
    "reagent": Column("Reagent", "One siRNA, hairpin or guide against the gene."),
    "treatment": Column("Treatment", "The gene or compound that the cells received."),
    "sample": Column("Sample", "The sample, as the input names it."),
    "contrast": Column("Contrast", "A comparison of treated samples with their controls."),
    "replicate": Column("Replicate", "One repeat of the experiment."),
    "plate": Column("Plate", "The plate, as the input names it."),
    "well": Column("Well", "The well's row letter and column number."),
    "field": Column("Field", "One picture's place within its well."),
    "feature": Column("Feature", "One thing that was measured."),
    "time": Column("Time", "The time point, as the input names it."),
    "dose": Column("Dose", "The concentration of the treatment."),
    "role": Column("Role", "Whether this is a sample or a control, and which kind."),
    "cells": Column("Cells", "The number of cells."),
    "wells": Column("Wells", "The number of wells."),
    "guides": Column("Guides", "The number of guides."),
    "reagents": Column("Reagents", "The number of reagents."),
    "reads": Column("Reads", "The number of sequencing reads."),
    "rank": Column("Rank", "The place in the ranking; 1 is the strongest."),
    "hit": Column("Hit", "Whether it passes this run's rule for a hit, which the methods state."),
    "p": Column("p", TERMS["p-value"]),
    "fdr": Column("FDR", "False discovery rate: the share of false hits to expect if the list is cut at this row."),
    "log2_fold_change": Column("log2 fold change", TERMS["log2 fold change"]),
    "z_prime": Column("Z'", TERMS["Z'"]),
    "ssmd": Column("SSMD", TERMS["SSMD"]),
    "robust_z": Column("Robust z", TERMS["robust z"]),
    "gini": Column("Gini", TERMS["Gini"]),
    "aupr": Column("AUPR", TERMS["AUPR"]),
    "balanced_accuracy": Column("Balanced accuracy", TERMS["balanced accuracy"]),
    "replicate_r": Column("Replicate r", "The correlation with its replicates: 1 is full agreement, and 0 is none."),
    "penetrance": Column("Penetrance", TERMS["penetrance"], percent=True),
}


def describe(name: str, *glossaries: Columns) -> Column:
    """The column ``name`` in the first glossary that has it, or else under its name and with no explanation.

    >>> describe("effect_T18", {"effect_*": "In one replicate."})
    Column(heading='effect_T18', about='In one replicate.', percent=False)
    >>> describe("fdr", {}).heading, describe("top_genes").heading
    ('FDR', 'Top genes')
    """
    heading = name.capitalize().replace("_", " ") if name.islower() else name
    for glossary in (*glossaries, COLUMNS):
        if name in glossary:
            entry = glossary[name]
            return entry if isinstance(entry, Column) else Column(heading, entry)
    for glossary in glossaries:
        for pattern, entry in glossary.items():
            if "*" in pattern and fnmatchcase(name, pattern):  # the name is the user's, and stays as it is
                return Column(name, entry) if isinstance(entry, str) else Column(name, entry.about, entry.percent)
    return Column(heading, "")


class Terms:
    """Marks the common terms and an experiment's ``terms`` in running text."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.meanings = {**TERMS, **terms}
        self.meanings |= {term[0].upper() + term[1:]: about for term, about in self.meanings.items()}
        longest_first = sorted(self.meanings, key=len, reverse=True)
        self.pattern = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, longest_first))})(?=s?(?![\w-]))")

    def __call__(self, text: str) -> Markup:
        """``text`` as HTML, in which each term explains itself.

        >>> print(Terms({"seed": "Bases 2 to 8."})("<seeds>"))
        &lt;<abbr title="Bases 2 to 8.">seed</abbr>s&gt;
        """
        explained = Markup('<abbr title="{}">{}</abbr>')
        pieces = enumerate(self.pattern.split(text))
        return Markup().join(explained.format(self.meanings[piece], piece) if at % 2 else piece for at, piece in pieces)
