"""A run of ``context``: read the rankings and the knowledge, and put the hits in context."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any

from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.method.analysis import analyse as put_in_context
from hcs_torch.experiments.context.read.inputs import Inputs
from hcs_torch.experiments.context.read.networks import write_sif
from hcs_torch.experiments.context.report.sections import sections
from hcs_torch.experiments.context.report.summary import headline, summarise
from hcs_torch.io.graph import write_graphml
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, Outcome, table_files

if TYPE_CHECKING:
    from hcs_torch.experiments.context.api import ContextConfig

LONGEST_FILE_NAME = 60  # characters taken from a ranking's name
GRAPHS = {"steiner": ("steiner_nodes", "steiner_edges"), "hits": ("centrality", "hit_edges")}  # nodes and edges


def analyse(config: "ContextConfig", files: Files, ledger: Ledger) -> Outcome:
    """Run the experiment, and say what to write."""
    with ledger.stage("read"):
        inputs = Inputs(vars(config), files, config, ledger)
        rankings, known = inputs.rankings(), inputs.knowledge()
    result = put_in_context(rankings, known, config, ledger)
    return Outcome(
        result=result,
        files=table_files(result.tables()) | _graph_files(result),
        summary=summarise(result, config),
        sections=partial(sections, result, config),
        figures=headline(result),
    )


def _graph_files(result: ContextResult) -> dict[str, Any]:
    files: dict[str, Any] = {}
    for number, name in enumerate(result.rankings["ranking"] if "trees" in result.tables() else (), 1):
        tables = result.of(name)
        short = re.sub(r"[^A-Za-z0-9]+", "_", name)[-LONGEST_FILE_NAME:].strip("_")
        for kind, (nodes, edges) in GRAPHS.items():
            files[f"{kind}_{number}_{short}.graphml"] = partial(write_graphml, tables[nodes], tables[edges])
            files[f"{kind}_{number}_{short}.sif"] = partial(write_sif, tables[edges])
        if len(overlay := tables.get("overlay", ())):
            files[f"overlay_{number}_{short}.graphml"] = partial(write_graphml, tables["hits"][["gene"]], overlay)
    return files
