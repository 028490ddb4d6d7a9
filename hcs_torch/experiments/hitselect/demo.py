"""The demo of ``hitselect``: guide counts, the design that says what to compare, and some known hits."""

from functools import partial
from pathlib import Path

from hcs_torch.errors import counted
from hcs_torch.experiments.hitselect.api import HitselectConfig
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import DIRECTIONS
from hcs_torch.experiments.hitselect.report.summary import hits_of
from hcs_torch.experiments.hitselect.simulate import PooledScreen, pooled_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.demo import Demo


def write(folder: Path, config: HitselectConfig) -> Demo:
    """Simulate a CRISPR screen of one drug, and save it in ``folder``."""
    screen = pooled_screen(seed=config.seed)
    write_table(screen.counts, folder / "counts.csv")
    (folder / "known_hits.txt").write_text("".join(f"{gene}\n" for gene in screen.hits("depleted")))
    files = {"input": "counts.csv", "true_genes": "known_hits.txt"}
    if not (config.control or config.treated or config.separate):
        write_table(screen.design, folder / "design.csv")
        files["design"] = "design.csv"
    return Demo(files=files, found=partial(_found, screen, config.fdr))


def _found(screen: PooledScreen, fdr: float, result: HitselectResult, out: Path) -> list[str]:
    hits = hits_of(result, 0, fdr)
    found = {way: len(set(hits[way]) & set(screen.hits(way))) for way in DIRECTIONS}
    planted = " and ".join(f"{found[way]} of {len(screen.hits(way))} {way}" for way in DIRECTIONS)
    false = counted(sum(map(len, hits.values())) - sum(found.values()), "false hit")
    return [f"Planted truth found: {planted} genes, with {false}."]
