"""From matrices and labels to a training set and a test set, each checked and on its device."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.scudo.method.labels import columns_of, describe, design_columns, in_order, loosely, tabulated
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.signatures.extract import fill_gaps, gene_means, typical_heights
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.values import cell_text

MOST_MISSING = 0.2  # of a gene's training values, or of the model's genes in a test sample; fewer gaps are filled
EMPTY_SAMPLE = 0.5  # a training sample that lacks more of the genes has failed
SCALE_VALUES = 1 << 21  # enough to tell log values from linear ones
TRANSPOSED_GENES = 256  # at a time, which stay in the cache


@dataclass
class Inputs:
    """What an analysis is given. Matrices are genes x samples; labels are anything that ``describe`` takes."""

    input: pd.DataFrame
    test: pd.DataFrame | None = None
    labels: Any = None
    test_labels: Any = None
    known: Any = None
    disease_genes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # by name: gene -> +1 or -1
    aliases: Mapping[str, list[str]] = field(default_factory=dict)  # identifiers, by a symbol that stands beside them


@dataclass
class Cohort:
    """The samples of one map. They are told apart by their place, never by their names."""

    values: Tensor  # (samples, genes), float64
    genes: pd.Index
    samples: pd.DataFrame  # sample, group and known (empty where not given), and any batch and patient
    disease_values: pd.DataFrame  # the disease genes x samples, as given
    log: bool
    file_order: np.ndarray  # the places in `genes` of the file's rows, from its top down

    def codes(self, groups: list[str]) -> Tensor:
        """Each sample's place in ``groups``, or -1."""
        return torch.tensor(
            pd.Index(groups, dtype=object).get_indexer(self.samples["group"]), device=self.values.device
        )


def arrange(
    inputs: Inputs, options: ScudoOptions, ledger: Ledger, genes: pd.Index | None = None
) -> tuple[Cohort | None, Cohort | None]:
    """The training set and the test set. With a saved model's ``genes``, the input is the test set."""
    matrix = _one_row_a_gene(inputs.input, "input", ledger)
    tested = matrix if inputs.test is None else _one_row_a_gene(inputs.test, "test", ledger)
    names = matrix.columns.union(tested.columns, sort=False)
    given = {key: tabulated(getattr(inputs, key), names) for key in ("labels", "test_labels", "known")}
    inputs = replace(inputs, **given)
    about = _described(inputs.labels, matrix, options, "labels", required=genes is None)
    test_about = _test_samples(inputs, about, tested, options, ledger, with_model=genes is not None)
    if genes is not None:
        about = about[:0]
    elif inputs.test is None:
        about = about.drop(test_about.index)
    if genes is None and inputs.labels is not None:
        about, test_about = _without_unlabelled(about, test_about, matrix, inputs, ledger)
    if inputs.known is not None:
        _mark_known(inputs.known, about, test_about, matrix.columns, tested.columns, options)

    train = None if genes is not None else _training(matrix, about, inputs, options, ledger)
    if test_about.empty:
        return train, None
    return train, _test(tested, test_about, train.genes if train else genes, inputs, options, ledger)


def _without_unlabelled(
    about: pd.DataFrame, test_about: pd.DataFrame, matrix: pd.DataFrame, inputs: Inputs, ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Take unlabelled samples out of the training set. Where there is no other test set, they become it."""
    unlabelled = about[about["group"] == ""]
    about = about.drop(unlabelled.index)
    by_table = not isinstance(inputs.labels, Mapping) and inputs.test is None and test_about.empty
    if by_table and len(unlabelled):  # a failed sample is often left unlabelled, and must not stop the run
        test_about = unlabelled[_has_profile(matrix)[unlabelled.index]]
        unlabelled = unlabelled.drop(test_about.index)
        ledger.leave_out("sample of the training set", "has no label, so it is classified", test_about["sample"])
    ledger.leave_out("sample of the training set", "has no label", unlabelled["sample"])
    return about, test_about


def _mark_known(
    known: Any,
    about: pd.DataFrame,
    test_about: pd.DataFrame,
    names: pd.Index,
    test_names: pd.Index,
    options: ScudoOptions,
) -> None:
    """Fill in the column known of both sets. Labels that go by place are about the last map alone."""
    if len(test_about):
        test_about["known"] = describe(known, test_names, options, "known")["group"]
    if len(about) and (isinstance(known, pd.DataFrame) or test_about.empty):
        about["known"] = describe(known, names, options, "known")["group"]
    if not about["known"].any() and not test_about["known"].any():
        raise InputError("known names no sample of a map; give a table of sample and group")


def _test(
    matrix: pd.DataFrame, about: pd.DataFrame, genes: pd.Index, inputs: Inputs, options: ScudoOptions, ledger: Ledger
) -> Cohort:
    matrix = matrix if len(about) == matrix.shape[1] else matrix.iloc[:, about.index]
    values = _finite(matrix.reindex(genes), options, ledger)
    if values.isnan().all():
        remedy = "use the same kind of identifier, or set columns.gene"
        if matrix.columns.isin(genes).any():
            remedy = "its columns are genes, so transpose it to genes x samples"
        raise InputError(
            f"the test data has none of the model's genes: it has {some(matrix.index, 3)}, the model {some(genes, 3)}; "
            + remedy
        )
    places = genes.get_indexer(matrix.index)
    return Cohort(
        values=values,
        genes=genes,
        samples=about[["sample", "group", "known"]].reset_index(drop=True),
        disease_values=_disease_values(matrix, inputs),
        log=_is_log(matrix, options),
        file_order=places[places >= 0],
    )


def _has_profile(matrix: pd.DataFrame) -> np.ndarray:
    """Which columns vary, and have most of the values that the others have."""
    seen = matrix.count()
    return ((matrix.max() > matrix.min()) & (seen >= (1 - MOST_MISSING) * seen.median())).to_numpy()


def _described(labels: Any, matrix: pd.DataFrame, options: ScudoOptions, key: str, required: bool) -> pd.DataFrame:
    """A row for each column of ``matrix``."""
    about = pd.DataFrame({"sample": matrix.columns, "group": "", "known": ""}, dtype=object)
    if labels is None:
        return about
    described = describe(labels, matrix.columns, options, key)
    labelled = described["group"] != ""
    if required and not labelled.any():
        turned = isinstance(labels, pd.DataFrame) and labels.isin(matrix.index).any(axis=None)
        remedy = (
            "they name its rows, so transpose it to genes x samples" if turned else "name samples as its header does"
        )
        raise InputError(f"{key} gives no group to any column of the matrix ({some(matrix.columns, 3)}); {remedy}")
    if key == "labels" and required:
        for role, column in design_columns(described[labelled], options).items():
            about.loc[labelled, role] = column
    return about.assign(group=described["group"].astype(object))


def _test_samples(
    inputs: Inputs, about: pd.DataFrame, tested: pd.DataFrame, options: ScudoOptions, ledger: Ledger, with_model: bool
) -> pd.DataFrame:
    """The test samples, indexed by their columns in ``tested``, with the groups that will score the predictions."""
    if inputs.test_labels is not None:
        test = _described(inputs.test_labels, tested, options, "test_labels", required=True)
    elif inputs.test is None:
        test = about.copy()
    else:
        by_name = isinstance(inputs.labels, pd.DataFrame)
        test = _described(inputs.labels if by_name else None, tested, options, "labels", required=False)
    if options.test_samples:
        test = test[columns_of(options.test_samples, tested.columns, "test_samples")]
    elif isinstance(inputs.test_labels, Mapping) or (inputs.test is None and not with_model):
        test = test[(test["group"] != "") & (inputs.test_labels is not None)]

    if inputs.test is None and inputs.test_labels is not None and isinstance(inputs.labels, Mapping):
        if len(both := test["sample"][about["group"][test.index] != ""]):
            raise InputError(f"labels and test_labels both take {some(both)}; give ranges that do not overlap")
    elif inputs.test is not None and inputs.test_labels is None:
        _unlabel_namesakes(test, about["sample"][about["group"] != ""], inputs.labels, ledger)
    return test.copy()


def _unlabel_namesakes(test: pd.DataFrame, trained: pd.Series, labels: Any, ledger: Ledger) -> None:
    """A test sample that is named like a ``trained`` one is not scored by that one's label."""
    listed = set(map(cell_text, np.ravel(labels))) if isinstance(labels, pd.DataFrame) else set()
    alike = test["sample"].map(loosely).isin(trained.map(loosely)) & ~test["sample"].isin(listed)
    namesakes = (alike | test["sample"].isin(trained)) & (test["group"] != "")
    reason = "the name is a training sample's too, so the prediction is not scored; set test_labels"
    ledger.leave_out("test label", reason, test["sample"][namesakes])
    test.loc[namesakes, "group"] = ""


def _one_row_a_gene(matrix: pd.DataFrame, key: str, ledger: Ledger) -> pd.DataFrame:
    """Drop rows without an identifier, and average those that share one: each sample still stands alone."""
    if (nameless := matrix.index == "").any():
        ledger.leave_out("row", "has no gene identifier", (f"{key} row {at + 1}" for at in np.flatnonzero(nameless)))
        matrix = matrix[~nameless]
    matrix = matrix.copy(deep=False)  # before pandas 3, set_axis copies the values
    matrix.index = keep_apart(matrix.index, key, ledger)
    if matrix.index.is_unique:
        return matrix
    repeated = matrix.index.duplicated(keep=False)
    means = matrix[repeated].groupby(level=0, sort=False).mean()
    ledger.note(
        f"{key} has several rows for {counted(len(means), 'gene')} ({some(means.index, 3)}); they are averaged."
    )
    values = matrix.to_numpy()[~matrix.index.duplicated()]
    genes = matrix.index.unique()
    values[genes.get_indexer(means.index)] = means.to_numpy()
    return pd.DataFrame(values, genes, matrix.columns, copy=False)


def _finite(matrix: pd.DataFrame, options: ScudoOptions, ledger: Ledger) -> Tensor:
    """A copy (samples, genes) in which an infinity, such as the log of 0, lies just beyond its sample's values."""
    given, values = matrix.to_numpy(), np.empty(matrix.shape[::-1])
    for start in range(0, len(given), TRANSPOSED_GENES):
        values[:, start : start + TRANSPOSED_GENES] = given[start : start + TRANSPOSED_GENES].T
    for row in np.flatnonzero(np.isinf(values).any(1)):
        finite = values[row][np.isfinite(values[row])]
        values[row] = values[row].clip(finite.min(initial=0) - 1, finite.max(initial=0) + 1)
        ledger.note("Infinite values are ranked as their sample's lowest or highest.")
    return torch.from_numpy(values).to(choose_device(options.device))


def _training(
    matrix: pd.DataFrame, about: pd.DataFrame, inputs: Inputs, options: ScudoOptions, ledger: Ledger
) -> Cohort:
    _check_samples(about, inputs.labels is not None)
    matrix = matrix if len(about) == matrix.shape[1] else matrix.iloc[:, about.index]
    values, genes, log = _finite(matrix, options, ledger), matrix.index, _is_log(matrix, options)

    def drop(kind: str, reason: str, unwanted: Tensor) -> None:
        nonlocal values, genes, about, matrix
        gone = unwanted.cpu().numpy()
        ledger.leave_out(kind, reason, genes[gone] if kind == "gene" else about["sample"][gone])
        if gone.all():
            raise InputError(f"every {kind} of the training set is left out ({reason}); check the input's values")
        if gone.any() and kind == "gene":
            values, genes = values[:, ~unwanted], genes[~gone]
        elif gone.any():
            values, about, matrix = values[~unwanted], about[~gone], matrix.loc[:, ~gone]

    if values.sum().isnan():
        seen = (~values.isnan()).sum(1, dtype=torch.int32)
        drop("sample", "most of its values are missing", seen <= (1 - EMPTY_SAMPLE) * seen.median())
        gaps = values.isnan().sum(0, dtype=torch.int32)
        drop("gene", f"missing in over {MOST_MISSING:.0%} of the samples", gaps > MOST_MISSING * len(values))
        if filled := int(values.isnan().count_nonzero()):
            ledger.note(f"{counted(filled, 'missing value')} in training took their gene's typical rank.")
            fill_gaps(values, typical_heights(values))
    drop("sample", "all its values are equal", values.amin(1) == values.amax(1))
    _check_samples(about, inputs.labels is not None)
    drop("gene", "the same in every training sample", values.amin(0) == values.amax(0))
    if options.centring != "none":
        ledger.note(f"The values are taken as {'log' if log else 'linear'} values in centring; `scale` overrides this.")
        if not log:
            everyone = torch.ones((1, len(values)), dtype=torch.bool, device=values.device)
            drop("gene", "its mean is not positive, so it cannot be divided by", gene_means(values, everyone)[0] <= 0)
    return Cohort(
        values=values,
        genes=genes,
        samples=about.reset_index(drop=True),
        disease_values=_disease_values(matrix, inputs),
        log=log,
        file_order=np.arange(len(genes)),
    )


def _check_samples(about: pd.DataFrame, labelled: bool) -> None:
    if not labelled and len(about) < 2:
        raise InputError("a map needs two samples or more; to classify one, set model to an earlier run's folder")
    sizes = about["group"].value_counts()
    if labelled and len(sizes) < 2:
        raise InputError(
            f"the training samples have one group or none ({some(sizes.index)}); label two groups or more, "
            "or drop labels for a map alone"
        )
    if labelled and (alone := in_order(sizes.index[sizes < 2])):
        raise InputError(
            f"only one training sample is in the group {some(map(repr, alone))}; a group needs two or more, "
            "so add one, merge the group or remove its label"
        )


def _is_log(matrix: pd.DataFrame, options: ScudoOptions) -> bool:
    """rScudo's guess, which is GEO2R's."""
    if options.centring == "none" or options.scale != "auto":
        return options.scale != "linear"
    values = matrix.iloc[:: -(-matrix.size // SCALE_VALUES)].to_numpy()
    values = values[np.isfinite(values)]
    low, first, third, high, top = np.quantile(values if len(values) else [0], [0, 0.25, 0.75, 0.99, 1])
    return not (high > 100 or (top - low > 50 and first > 0) or (0 < first < 1 < third < 2))


def _disease_values(matrix: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """The disease genes' rows, found by identifier or else by symbol, in any letter case."""
    if not inputs.disease_genes:
        return matrix.iloc[:0].copy()
    rows = {name.casefold(): ids for name, ids in inputs.aliases.items()}
    rows |= {name.casefold(): [name] for name in matrix.index}
    wanted = dict.fromkeys(gene for genes in inputs.disease_genes.values() for gene in genes)
    pairs = [(gene, row) for gene in wanted for row in rows.get(gene.casefold(), ()) if row in matrix.index]
    if not pairs:
        raise InputError(
            f"none of disease_genes ({some(wanted, 3)}) is a gene of the matrix ({some(matrix.index, 3)}); "
            "use the same kind of identifier"
        )
    genes, found = zip(*pairs, strict=True)
    return matrix.loc[list(found)].set_axis(list(genes)).groupby(level=0, sort=False).mean()
