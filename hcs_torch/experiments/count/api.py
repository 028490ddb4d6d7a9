"""The experiment ``count``: a pooled screen from FASTQ files to a table of guide counts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.errors import InputError
from hcs_torch.experiments.count.options import CountOptions
from hcs_torch.options import option
from hcs_torch.run.config import Files, RunConfig, in_memory
from hcs_torch.run.keys import Paths, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.count.method.analysis import CountResult


@dataclass(frozen=True, kw_only=True)
class CountConfig(CountOptions, RunConfig):
    """Count the guides of a pooled screen in FASTQ files."""

    NAME: ClassVar[str] = "count"
    TITLE: ClassVar[str] = "Guide counts"
    DEMO: ClassVar[str] = "these are simulated reads"
    USES_GPU: ClassVar[bool] = False  # unpacking sets the pace

    input: Any = option(
        None,
        "FASTQ files, plain or gzipped: a folder, a glob or a list (default: simulated reads)",
        files=(".fastq", ".fq"),
    )
    library: Any = option(None, "a table of guide, sequence and gene; two sequences a row for pairs", files=True)
    samples: Any = option(None, "a table of file and sample (default: samples are named by their files)", files=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.input is None:
            if self.library is not None or self.samples is not None:
                key = "samples" if self.library is None else "library"
                raise InputError(f"{key} is set but input is not; set input to the FASTQ files")
        elif in_memory(self.input):
            raise InputError("input must name FASTQ files: a folder, a glob or a list")
        elif self.library is None:
            raise InputError("library is not set; name the table of guides (guide, sequence, gene): library=FILE")

    def bulk(self, files: Files) -> Files:
        """The FASTQ files: a checksum would read them all a second time."""
        return {key: paths for key, paths in files.items() if key == "input"}


class CountKeys(RunKeys, total=False):
    """The further keys of :func:`count`."""

    samples: "TableSource | None"
    mismatches: Literal[0, 1]


@with_settings(CountConfig)
def count(
    input: Paths | None = None, library: "TableSource | None" = None, **settings: Unpack[CountKeys]
) -> "CountResult":
    """Count the guides of ``library`` in the FASTQ files ``input``, as ``hcs-torch experiment=count`` does.

    ``library`` is a DataFrame or a path. Nothing is written unless ``out`` is given. Without ``input``, simulated
    reads are counted.

    >>> count().counts.columns.tolist()
    ['guide', 'gene', 'T0_A', 'T0_B', 'T18_A', 'T18_B']
    """
    return result_of(CountConfig, {"input": input, "library": library, **settings})
