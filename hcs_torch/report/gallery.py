"""A gallery from lists of pictures and their labels."""

from collections.abc import Sequence

import pandas as pd

from hcs_torch.report.parts import Gallery


def gallery(
    title: str,
    pictures: Sequence[str | None],
    captions: Sequence[object],
    caption: str = "",
    *,
    across: int = 10,
    aspect: float = 1.0,
) -> Gallery:
    """``pictures`` (data URIs) in rows of ``across``, each under its caption. None leaves a gap."""
    return Gallery(title, pd.DataFrame({"picture": pictures, "label": map(str, captions)}), caption, across=across)
