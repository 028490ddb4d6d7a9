"""The experiment ``context``: any hit list in pathways and networks, from the user's own files."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.io.files import TABLE_SUFFIXES, names_files
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, in_memory, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.context.method.analysis import ContextResult

LONGEST_FILE_NAME = 60  # characters taken from a ranking's name
GRAPHS = {"steiner": ("steiner_nodes", "steiner_edges"), "hits": ("centrality", "hit_edges")}  # nodes and edges


@dataclass(frozen=True, kw_only=True)
class ContextConfig(ContextOptions, RunConfig):
    """Context: put the hits of any screen into pathways and networks, offline."""

    NAME: ClassVar[str] = "context"
    TITLE: ClassVar[str] = "Context"
    USES_GPU: ClassVar[bool] = False

    input: Any = option(
        None,
        "a run of mram, hitselect or phenotypes, a ranked table or a gene list (default: a simulated screen)",
        files=(*TABLE_SUFFIXES, ".rnk"),
    )
    gene_sets: Any = option(None, "GMT files", files=True)
    networks: Any = option(
        None, "edge lists, SIF, or downloads of STRING or GeneMANIA", files=(*TABLE_SUFFIXES, ".sif")
    )
    aliases: Any = option(None, "tables that map old symbols or identifiers to current symbols", files=True)
    expression: Any = option(None, "a table of fold changes and p-values, joined as annotation", files=True)
    background: Any = option(None, "the screened genes, where input holds only the hits", files=True)
    seed_genes: Any = option(None, "genes that every tree must hold: names, or a file of genes or of edges")

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the rankings and the knowledge, or simulate them, and put the hits in context."""
        with ledger.stage("import"):
            from hcs_torch.experiments.context.inputs import read_knowledge, read_rankings
            from hcs_torch.experiments.context.method.analysis import analyse
            from hcs_torch.experiments.context.report.sections import sections
            from hcs_torch.experiments.context.report.summary import headline, summarise
            from hcs_torch.experiments.context.simulate import ranked_screen

        with ledger.stage("read"):
            truth = ranked_screen(seed=self.seed) if self.input is None else None
            given = self
            if truth:
                demo = {"input": truth.genes, "gene_sets": truth.gene_sets, "networks": truth.networks}
                given = replace(self, **{key: value for key, value in demo.items() if getattr(self, key) is None})
            rankings, headers = read_rankings(given, files, ledger)
            known = read_knowledge(given, files, headers, ledger)
        result = analyse(rankings, known, self, ledger)
        summary, report = summarise(result, self, truth), partial(sections, result, self)
        return Outcome(result, _files(result, bool(known.networks)), summary, report, headline(result))


def _files(result: "ContextResult", networks: bool) -> dict[str, Any]:
    from hcs_torch.experiments.context.read.networks import write_sif
    from hcs_torch.io.graph import write_graphml

    files = table_files(result.tables())
    for number, name in enumerate(result.rankings["ranking"] if networks else (), 1):
        own = result.of(name)
        short = re.sub(r"[^A-Za-z0-9]+", "_", name)[-LONGEST_FILE_NAME:].strip("_")
        for kind, (nodes, edges) in GRAPHS.items():
            files[f"{kind}_{number}_{short}.graphml"] = partial(write_graphml, own[nodes], own[edges])
            files[f"{kind}_{number}_{short}.sif"] = partial(write_sif, own[edges])
        if len(own.get("overlay", ())):
            files[f"overlay_{number}_{short}.graphml"] = partial(write_graphml, own["hits"][["gene"]], own["overlay"])
    return files


@with_settings(ContextConfig)
def context(input: Any = None, gene_sets: Any = None, networks: Any = None, **settings: Any) -> "ContextResult":
    """Put hits into pathways and networks, as ``hcs-torch experiment=context`` does.

    ``input`` is a path, the result of ``mram`` or ``hitselect``, a DataFrame, a Series of scores, a list of genes, or
    a dict of the last three. ``gene_sets`` is a path or a dict of gene lists; ``networks`` a path or DataFrame, or
    several. Nothing is written unless ``out`` is given. Without ``input``, a simulated screen is analysed.

    >>> result = context(["TP53", "ATM", "CHEK2"], {"checkpoint": ["ATM", "CHEK2", "ATR"], "other": list("ABCDE")})
    >>> result.enrichment.loc[0, ["gene_set", "overlap", "genes"]].tolist()
    ['checkpoint', np.int64(2), 'ATM; CHEK2']
    """
    given = {"input": input, "gene_sets": gene_sets, "networks": networks, **settings}
    for key in ("input", "networks", "expression", "aliases", "background"):
        if given.get(key) is None or in_memory(given[key]) or isinstance(given[key], str | os.PathLike):
            continue
        items = given[key] = list(given[key])
        if items and all(hasattr(item, "columns") for item in items):
            given[key] = {f"{key} {number}": item for number, item in enumerate(items, 1)}
        elif key in ("input", "background") and items and not names_files(items):
            given[key] = {key: items} if key == "input" else dict.fromkeys(items)
    return result_of(ContextConfig, given)
