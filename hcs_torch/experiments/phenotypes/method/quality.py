"""Cell quality: a sheet of nuclei to label, and a random forest trained on the labels that come back."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.phenotypes.method.cells import Cells, cell_bytes, some_rows
from hcs_torch.experiments.phenotypes.method.clusters import Z_CLIP, fit_clusters
from hcs_torch.experiments.phenotypes.method.model import Examples
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.density.pca import principal_components
from hcs_torch.tables.cell_table import CELL_NAMES
from hcs_torch.tables.columns import candidates, find_well_columns, plain, select
from hcs_torch.tables.values import as_numbers, as_text, plain_number
from hcs_torch.tables.vocabulary import yes_or_no
from hcs_torch.tables.wells import positions, split_wells, well_names

TREES = 300
HELD_OUT = 0.2
FEWEST_EXAMPLES = 10  # of each kind; fewer leave under two to test on
SHEET_CLUSTERS, SHEET_CELLS = 18, 50  # the paper's
SHEET_SAMPLE, SHEET_COMPONENTS = 8000, 10  # the clusters only spread the sample, so a rough fit will do
SAME_PLACE = 2.0  # pixels: a nucleus whose centre has moved further has another outline than the one that was judged
LABEL_NAMES = ("quality", "qualitylabel", "label", "class", "good", "verdict")
SPLIT_NAMES = ("split", "case", "set")
_NUCLEAR = re.compile(r"(?i)^(filtered|all)?_?nuc")
_GOOD = re.compile(r"g(ood)?|ok(ay)?|pass|keep|high(quality)?|ws|wellsegmented")
_BAD = re.compile(r"b(ad)?|fail|drop|reject|low(quality)?|poor|ps|poorlysegmented")


class Labelled(NamedTuple):
    """Examples, and which of them are to be held out, if the user says."""

    examples: Examples
    test: np.ndarray | None


def quality_features(features: list[str], wanted: Sequence[str]) -> list[str]:
    """The ``wanted`` features; by default the nuclear ones, or all if none is."""
    if wanted:
        return select(features, wanted, "quality_features", "feature")
    return [name for name in features if _NUCLEAR.match(name)] or features


def labelling_sheet(cells: Cells, features: list[str], seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Some cells from each cluster of nuclei, with an empty column for their quality; and their rows."""
    rows = some_rows(cells.rows(), SHEET_SAMPLE, seed)
    x = cells.values(rows, features).double()
    x = ((x - x.mean(0)) / x.std(0, correction=0)).nan_to_num_().clamp_(-Z_CLIP, Z_CLIP).float()
    scores = principal_components(x, 0.95, SHEET_COMPONENTS).project(x)
    mixture = fit_clusters(scores, [max(min(SHEET_CLUSTERS, len(rows) // SHEET_CELLS), 1)], 1, seed).model(0)
    cluster = pd.Series(mixture.log_densities(scores).argmax(1).cpu().numpy(), rows)
    cluster = cluster.map(pd.Series(range(1, cluster.nunique() + 1), cluster.value_counts().index))
    drawn = cluster.sample(frac=1, random_state=seed).groupby(cluster).head(SHEET_CELLS).sort_values(kind="stable")
    sheet = cells.names(drawn.index.to_numpy()).drop(columns="treatment")  # so that labels are given blind
    sheet.insert(0, "sample", range(1, len(sheet) + 1))
    return sheet.assign(nuclear_cluster=drawn.to_numpy(), quality=""), drawn.index.to_numpy()


def match_labels(labels: pd.DataFrame, cells: Cells, features: list[str], options: PhenotypesOptions) -> Labelled:
    """The labelled cells, from a table that names them or that holds their features."""
    columns = candidates(labels.columns, LABEL_NAMES)
    if not columns:
        raise InputError(f"quality_labels has no column called quality (found: {some(labels.columns, 8)}); add one")
    said = as_text(labels[columns[0]])
    labels, good = labels[said != ""], _verdicts(said[said != ""], options.good_labels)
    if set(features) <= set(labels.columns):
        values, found = np.stack([as_numbers(labels[name])[0] for name in features], 1), np.ones(len(labels), bool)
    else:
        rows = _find_cells(labels.drop(columns=columns[0]), cells)
        found = rows >= 0
        values = cells.raw(rows[found], features)
        cells.ledger.leave_out("label", "names no cell of the input", (f"row {row}" for row in labels.index[~found]))
    good = good[found]
    if min(good.sum(), (~good).sum()) < FEWEST_EXAMPLES:
        raise InputError(
            f"quality_labels marks {good.sum()} good and {(~good).sum()} bad cells of the input"
            + (f", and {counted((~found).sum(), 'cell')} that it lacks" if not found.all() else "")
            + f"; label at least {FEWEST_EXAMPLES} of each"
        )
    return Labelled(Examples(features, _finite(values), good), _test_rows(labels[found], good))


def _test_rows(labels: pd.DataFrame, good: np.ndarray) -> np.ndarray | None:
    """The labels that the user has marked as test, if a column divides them into train and test."""
    splits = {name: as_text(labels[name]).str.casefold() for name in candidates(labels.columns, SPLIT_NAMES)}
    name = next((name for name, split in splits.items() if set(split) == {"train", "test"}), None)
    if name is None:
        return None
    test = (splits[name] == "test").to_numpy()
    if len(set(zip(test, good, strict=True))) < 4:
        raise InputError(f"quality_labels needs good and bad cells in both parts of {name}; or remove that column")
    return test


def _verdicts(said: pd.Series, good_labels: Sequence[str]) -> np.ndarray:
    if good_labels:
        return said.isin(select(said.unique(), good_labels, "good_labels", "label")).to_numpy()
    verdicts = {text: _verdict(text) for text in said.unique()}
    if unknown := [text for text, verdict in verdicts.items() if verdict is None]:
        raise InputError(f"quality_labels holds {some(map(repr, unknown))}; write good or bad, or set good_labels")
    return said.map(verdicts).to_numpy(bool)


def _verdict(label: str) -> bool | None:
    word = plain(label)
    return True if _GOOD.fullmatch(word) else False if _BAD.fullmatch(word) else yes_or_no(plain_number(label))


def _find_cells(labels: pd.DataFrame, cells: Cells) -> np.ndarray:
    """The row of the cell that each label names, or -1."""
    found = find_well_columns(labels.columns, {}) | {"cell": candidates(labels.columns, CELL_NAMES)}
    keys = [key for key in ("plate", "well", "field", "cell") if found.get(key)]
    if "cell" not in keys:
        raise InputError(
            "quality_labels has no cell column; keep plate, well, field and cell as quality_sheet.csv has them"
        )
    sought = pd.DataFrame({key: as_text(labels[found[key][0]]) for key in keys})
    if "well" in keys:
        row, column = positions(*split_wells(sought["well"]))
        sought["well"] = np.where(row > 0, well_names(row, column), sought["well"])
    names, wanted, offered = (
        cells.names(slice(None)),
        np.zeros(len(sought), np.int64),
        np.zeros(len(cells.well), np.int64),
    )
    for key in keys:  # a spreadsheet turns 001 into 1
        fields = offered, wanted  # the last key is the cell
        known = names[key].cat.categories.astype(object)
        codes, distinct = pd.factorize(
            np.array([*map(plain_number, known), "\0", *map(plain_number, sought[key])], object)
        )
        joint = np.concatenate([offered, wanted]) * len(distinct)
        joint += np.concatenate([codes[: len(known) + 1][names[key].cat.codes], codes[len(known) + 1 :]])
        offered, wanted = np.split(pd.factorize(joint)[0], [len(offered)])
    if (np.bincount(offered, minlength=wanted.max(initial=0) + 1)[wanted] > 1).any():
        raise InputError(f"{some(keys)} in quality_labels fit several cells each; give plate, well, field and cell")
    if len(repeats := labels.index[pd.Index(wanted).duplicated()]):
        raise InputError(f"quality_labels names a cell twice (row {repeats[0]}); keep one row a cell")
    row = np.full(max(offered.max(), wanted.max(initial=0)) + 1, -1)
    row[offered] = np.arange(len(offered))
    if {"nuclear_cluster", "x", "y"} <= set(labels.columns) and len(places := cells.positions()) == 2:
        listed = [as_numbers(labels[axis])[0] for axis in places]
        return _in_place(row[wanted], _points(fields[0], *places.values()), _points(fields[1], *listed))
    return row[wanted]


def _points(field: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([2 * SAME_PLACE * field, x, y], 1)


def _in_place(rows: np.ndarray, offered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """``rows``, with the cell at the sheet's position for one that lies elsewhere: measuring again renumbers cells."""
    from scipy.spatial import KDTree

    lost = ((rows < 0) | (np.linalg.norm(offered[rows] - wanted, axis=1) > SAME_PLACE)) & np.isfinite(wanted).all(1)
    if lost.any():
        placed = np.flatnonzero(np.isfinite(offered).all(1))
        nearest = KDTree(offered[placed]).query(wanted[lost], distance_upper_bound=SAME_PLACE)[1]
        rows[lost] = np.append(placed, -1)[nearest]
    return rows


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan).astype(np.float32, order="C")


def _forest(values: np.ndarray, good: np.ndarray, seed: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(TREES, random_state=seed).fit(values, good)


def evaluate(labelled: Labelled, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """How well a forest finds the good cells among those it was not trained on, and its precision-recall curve."""
    from sklearn import metrics

    (_, values, good), test = labelled
    if test is None:
        order = pd.Series(np.random.default_rng(seed).random(len(good))).groupby(good).rank(pct=True)
        test = (order <= HELD_OUT).to_numpy()
    chance, truth = _forest(values[~test], good[~test], seed).predict_proba(values[test])[:, 1], good[test]
    scores = {
        "trained_on": (~test).sum(),
        "held_out": test.sum(),
        "precision": metrics.precision_score(truth, chance > 0.5, zero_division=np.nan),
        "recall": metrics.recall_score(truth, chance > 0.5),
        "average_precision": metrics.average_precision_score(truth, chance),
        "roc_auc": metrics.roc_auc_score(truth, chance),
        "good_share": truth.mean(),
    }
    precision, recall, threshold = metrics.precision_recall_curve(truth, chance)
    return pd.DataFrame([scores]), pd.DataFrame(
        {"p_good": threshold, "precision": precision[:-1], "recall": recall[:-1]}
    )


def drop_poor(cells: Cells, examples: Examples, seed: int) -> np.ndarray:
    """Leave out the cells that a forest of all ``examples`` finds poor; return each cell's chance of being good."""
    forest, rows = _forest(examples.values, examples.good, seed), cells.rows()
    chance = np.full(len(cells.well), np.nan, np.float32)

    def judge(block: slice) -> None:
        chance[rows[block]] = forest.predict_proba(_finite(cells.raw(rows[block], examples.features)))[:, 1]

    in_blocks(judge, len(rows), cell_bytes(len(examples.features)), torch.device("cpu"), "Judging cells")
    cells.leave_out(rows[chance[rows] <= 0.5], "poor quality")
    return chance
