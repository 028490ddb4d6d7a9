from pathlib import Path

import pytest

from hcs_torch import scudo
from hcs_torch.experiments.scudo.simulate import patients

QUICK = ("experiment=scudo", "alpha=0.05", "n_up=12", "report=false")
SAVED = Path(__file__).with_name("model_v1.safetensors")


@pytest.fixture(scope="session")
def cohort():
    return patients(genes=240, train=30, test=12, moved=40, effect=5)


@pytest.fixture(scope="session")
def quick():
    """Settings that leave nothing to search."""
    return {"alpha": 0.05, "n_up": 12, "evaluate": False}


@pytest.fixture(scope="session")
def expected(cohort, quick):
    return scudo(cohort.train, cohort.labels, cohort.test, **quick).predictions


@pytest.fixture
def files(command, cohort):
    cohort.train.to_csv("train.tsv", sep="\t")
    cohort.test.to_csv("test.csv")
    cohort.labels.to_csv("labels.csv", index=False)


def rows(frame, **how):
    return frame.to_csv(sep="\t", header=False, lineterminator="\n", **how)
