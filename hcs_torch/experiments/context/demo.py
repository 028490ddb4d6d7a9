"""The demo of ``context``: a ranked table of genes, a GMT of pathways and two networks."""

from functools import partial
from pathlib import Path

from hcs_torch.errors import counted
from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.simulate import RankedScreen, ranked_screen
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a ranked screen and what is known of its genes, and save them in ``folder``."""
    screen = ranked_screen(seed=config.seed)
    write_table(screen.genes.round(4), folder / "screen.csv")
    lines = ("\t".join([name, "simulated", *genes]) + "\n" for name, genes in screen.gene_sets.items())
    (folder / "pathways.gmt").write_text("".join(lines), encoding="utf-8")
    (folder / "networks").mkdir(exist_ok=True)
    for name, edges in screen.networks.items():
        write_table(edges.round(3), folder / "networks" / f"{name}.csv")
    files = {"input": "screen.csv", "gene_sets": "pathways.gmt", "networks": "networks"}
    return Demo(files=files, found=partial(_found, screen))


def _found(truth: RankedScreen, result: ContextResult, out: Path) -> list[str]:
    terms, nodes = result.enrichment.dropna(subset="cluster")["gene_set"], result.steiner_nodes["gene"]
    return [
        f"Planted truth found: {terms.isin(truth.pathways).sum()} of {len(truth.pathways)} pathways "
        f"(and {counted(terms.str.startswith('unrelated').sum(), 'unrelated one')}), and "
        f"{nodes.isin(truth.linkers).sum()} of {len(truth.linkers)} unscreened linkers; "
        f"the tree {'uses' if (nodes == truth.hub).any() else 'avoids'} the hub."
    ]
