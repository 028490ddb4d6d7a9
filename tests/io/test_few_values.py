import numpy as np
import pandas as pd

from hcs_torch.io import write


def test_a_matrix_of_few_values_is_written_as_any_table(tmp_path, monkeypatch):
    monkeypatch.setattr(write, "SLICE_CELLS", 500)
    values = np.random.default_rng(0).choice([0, -0.0, 1, 0.1234567891, -1e-30, 1e22, np.nan, np.inf], (7, 210))
    frame = pd.DataFrame(values).add_prefix("=")
    frame.insert(0, "sample", ["a", 'say "b"', "=1+1", "c,d", "line\nbreak", "", "é"])
    assert write._has_few_values(frame)
    write.write_table(frame, tmp_path / "once.csv")
    write.write_pieces([frame], tmp_path / "plain.csv")
    assert (tmp_path / "once.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
