"""AnnData files, which need the optional package anndata."""

from pathlib import Path
from typing import Any, Literal

from hcs_torch.errors import InputError
from hcs_torch.io.reader.text import refusing

HDF5 = b"\x89HDF"  # how such a file starts


def open_anndata(path: Path, backed: Literal["r"] | None = None) -> Any:
    """The AnnData object in ``path``; if ``backed``, its X stays in the file."""
    try:
        import anndata
    except ImportError:
        raise InputError(f"{path} needs anndata to be read; pip install anndata") from None
    with refusing(f"{path} is not readable AnnData ({{}}); save it again, or as CSV or Parquet", Exception):
        return anndata.read_h5ad(path, backed=backed)  # anndata and h5py raise all kinds
