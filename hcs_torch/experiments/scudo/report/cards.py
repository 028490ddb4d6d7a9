"""A look-up card for every sample and every selected gene."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.scudo.method.labels import in_order
from hcs_torch.experiments.scudo.method.maps import SignatureMap, grouping
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.report import Bars, Cards, Part, Plot, Points, Table
from hcs_torch.report.figures import colours_of

CALL = ["predicted", "confidence", "status", "reason"]
BEST_GROUPS = 8  # whose scores a sample's card draws
NEIGHBOURS = 5
EXTREME_GENES = 10  # of each end of a signature
MOST_RANKS = 60_000  # points on all genes' cards; beyond them, evenly spaced samples stand for the rest
FEWEST_RANKED = 30  # samples that a gene's card draws, whatever the number of genes


def sample_cards(result: ScudoResult) -> Cards:
    """The new samples, then the training samples."""
    frames, maps = [], [part for part in (result.test, result.train) if part]
    for part in maps:
        calls = result.predictions if part is result.test else result.cross_validation
        frame = part.samples.drop(columns=["x", "y", "predicted"], errors="ignore")
        if len(calls):  # a sample that could not be ranked is on no map
            frame = calls[["sample", *CALL]].merge(frame, on="sample", how="left" if part is result.test else "right")
        frames.append(frame.assign(set="new" if part is result.test else "training") if result.model else frame)
    samples = pd.concat(frames, ignore_index=True).replace("", None)
    evidence: list[Part] = []
    if result.model and (len(result.predictions) or len(result.cross_validation)):
        scores = pd.concat([_scores(table) for table in (result.predictions, result.cross_validation) if len(table)])
        bars = Bars(scores, "score", "candidate", colour="candidate")
        evidence.append(Plot("Score for each group", [bars], colours=colours_of(result.model.groups), height=240))
    evidence += [
        Table("Most alike samples", pd.concat(map(_neighbours, maps)), file="distances.csv"),
        Table("Most extreme genes", pd.concat(map(_extreme_genes, maps)), file="signatures.csv"),
    ]
    return Cards("sample", samples, evidence, file="samples.csv")


def _scores(calls: pd.DataFrame) -> pd.DataFrame:
    scores = calls.filter(regex="^score_")
    best = np.argsort(-scores.to_numpy(), kind="stable")[:, :BEST_GROUPS]
    return pd.DataFrame(
        {
            "sample": calls["sample"].to_numpy().repeat(best.shape[1]),
            "candidate": scores.columns.str.removeprefix("score_").to_numpy()[best.ravel()],
            "score": np.take_along_axis(scores.to_numpy(), best, 1).ravel(),
        }
    )


def _neighbours(part: SignatureMap) -> pd.DataFrame:
    nearest = part.neighbours[:, :NEIGHBOURS]
    sample, neighbour = np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()
    names = part.samples["sample"].to_numpy()
    table = {
        "sample": names[sample],
        "neighbour": names[neighbour],
        "among": grouping(part.samples).to_numpy()[neighbour],
    }
    return pd.DataFrame(table).assign(distance=part.neighbour_distances[:, :NEIGHBOURS].ravel())


def ends_first(signatures: pd.DataFrame) -> pd.DataFrame:
    """A table of signatures in which both ends count from their most extreme gene, and take turns."""
    up = (signatures.iloc[:, 0] == "up").to_numpy()
    depth = np.where(up, np.arange(len(up)), np.arange(len(up))[::-1])
    ordered = signatures.copy(deep=False)
    ordered.isetitem(1, depth + 1)
    return ordered.iloc[np.lexsort((depth, ~up, depth // 5))]


def _extreme_genes(part: SignatureMap) -> pd.DataFrame:
    ends = ends_first(part.signatures)
    ends = ends[(ends.iloc[:, 1] <= EXTREME_GENES).to_numpy()]
    side, position = (np.tile(ends.iloc[:, column].to_numpy(), len(part.samples)) for column in (0, 1))
    names = part.samples["sample"].to_numpy().repeat(len(ends))
    return pd.DataFrame(
        {"sample": names, "gene": ends.iloc[:, 2:].to_numpy().T.ravel(), "side": side, "position": position}
    )


def gene_tables(result: ScudoResult) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The selected genes, the most telling first, and how each ranks in each group of the input's samples."""
    part, genes = next(iter(result.maps().values())), result.features["gene"].to_numpy()
    among = grouping(part.samples)
    groups = np.array(in_order(among), dtype=object)
    members = [part.positions[(among == name).to_numpy()] for name in groups]
    height = _height(np.stack([positions.mean(0) for positions in members], 1), len(genes))
    by_group = pd.DataFrame(
        {
            "gene": genes.repeat(len(groups)),
            "among": np.tile(groups, len(genes)),
            "height": height.ravel(),
            "in_up": np.stack([(places < result.setting.n_up).mean(0) for places in members], 1).ravel(),
            "in_down": np.stack(
                [(places >= len(genes) - result.setting.n_down).mean(0) for places in members], 1
            ).ravel(),
        }
    )
    features = result.features
    if len(groups) > 1:
        features = features.assign(highest_in=groups[height.argmax(1)], lowest_in=groups[height.argmin(1)])
    if not (result.model and result.model.panels):  # markers are in order already
        features = features.iloc[
            np.argsort(features["p"] if "p" in features else -np.ptp(height, axis=1), kind="stable")
        ]
    return features, by_group


def gene_cards(result: ScudoResult, features: pd.DataFrame, by_group: pd.DataFrame) -> Cards:
    """From the :func:`gene_tables`."""
    part = next(iter(result.maps().values()))
    among = grouping(part.samples).to_numpy()
    count = min(max(MOST_RANKS // len(features), FEWEST_RANKED), len(among))
    shown = np.argsort(among, kind="stable")[np.linspace(0, len(among) - 1, count).round().astype(int)]
    best = features.index.to_numpy()[: MOST_RANKS // count]
    ranks = pd.DataFrame(
        {
            "gene": result.features["gene"].to_numpy()[best].repeat(count),
            "sample": np.tile(part.samples["sample"].to_numpy()[shown], len(best)),
            "among": np.tile(among[shown], len(best)),
            "height": _height(part.positions[np.ix_(shown, best)].T.ravel(), len(features)),
        }
    )
    caption = f"{count:,} of the {len(among):,} samples are drawn." if count < len(among) else ""
    points = Points(ranks, "among", "height", colour="among", name="sample")
    colours = colours_of([*(result.model.groups if result.model else []), *in_order(among)])
    evidence: list[Part] = [
        Plot("Rank in each sample", [points], caption, colours=colours),
        Table("By group", by_group),
    ]
    return Cards("gene", features, evidence, file="features.csv")


def _height(position: np.ndarray, genes: int) -> np.ndarray:
    return (100 * (1 - position / (genes - 1))).round(1)
