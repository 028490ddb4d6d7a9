"""Other experiments' results and folders as input."""

import pandas as pd
import pytest

from hcs_torch import InputError, hitselect, scudo
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.profiles.api import profiles


def test_profiles_are_grouped_by_treatment(tmp_path):
    screen = profiles(out=tmp_path, report=False)
    wells = screen.profiles
    screen.profiles = wells[wells["treatment"].isin(screen.activity["treatment"][:6])]
    screen.profiles.to_parquet(tmp_path / "profiles.parquet", index=False)
    direct, saved = scudo(screen), scudo(tmp_path)
    pd.testing.assert_frame_equal(direct.cross_validation, saved.cross_validation)
    assert direct.samples["sample"].tolist() == (screen.profiles["plate"] + ":" + screen.profiles["well"]).tolist()
    assert direct.samples["group"].tolist() == screen.profiles["treatment"].tolist()
    assert direct.evaluation.loc[0, "accuracy"] > 0.5


def test_hitselects_effects_are_mapped(tmp_path):
    pooled = pooled_screen(genes=120, contrasts=3, replicates=1)
    screen = hitselect(pooled.counts, design=pooled.design, out=tmp_path, report=False)
    expected = scudo(tmp_path / "effects.csv").signatures
    for given in (screen, tmp_path):
        pd.testing.assert_frame_equal(scudo(given).signatures, expected)


def test_a_run_without_a_matrix_is_refused(cohort, tmp_path):
    result = scudo(cohort.train, out=tmp_path, report=False)
    for given in (result, tmp_path):
        with pytest.raises(InputError, match="has no matrix to map"):
            scudo(given)
