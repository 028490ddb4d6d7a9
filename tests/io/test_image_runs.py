"""An `images` folder as an input. Its shards are tested with the experiment."""

import json

import pytest

from hcs_torch import InputError
from hcs_torch.io.image_runs import own_tables


def test_a_run_that_measured_no_well_is_refused(tmp_path):
    record = {"format_version": 1, "experiment": "images", "config": {"shard": 0, "shards": 1}, "inputs": [], "seed": 0}
    record |= {"outputs": [], "versions": {"hcs_torch": "0.3.0"}, "figures": {"wells": 0}}
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="images measured no well"):
        own_tables([tmp_path / "wells.csv"], "wells.csv")
