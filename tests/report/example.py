"""A report with every component, on made-up numbers."""

import base64
import io

import numpy as np
import pandas as pd
from PIL import Image

from hcs_torch.report import (
    Bars,
    Cards,
    Choice,
    Column,
    Figure,
    Gallery,
    Lines,
    Menu,
    Network,
    PlateMap,
    Plot,
    Points,
    Report,
    Section,
    Table,
    volcano,
)
from hcs_torch.report.page import render

HOSTILE = "=<img src=x onerror=alert(1)></script><b>%{x}&amp;"
HITS = 20
COLUMNS = {
    "effect": Column("Effect (ln)", "The natural logarithm of the fold change."),
    "direction": "Whether the gene's guides rose or fell.",
    "share": Column("Active", "The share of its guides that are active.", percent=True),
    "replicate_*": "The effect in one replicate.",
    "members": "Its genes that are hits.",
}
RECORD = {
    "experiment": "example",
    "config": {"input": HOSTILE, "fdr": 0.05, "out": None},
    "versions": {"hcs_torch": "9.8.7", "torch": "2.11"},
    "device": "the CPU",
    "started": "2020-02-02T10:00:00+0000",
    "inputs": [{"key": "input", "path": "/data/counts.csv"}, {"key": "gene_sets", "path": "/data/reactome_v90.gmt"}],
    "summary": ["20 genes are hits at an FDR of 5% (G1, G2, G3).", f"Their seeds do not explain them. {HOSTILE}"],
    "notes": ["Two samples were summed."],
    "checks": [
        {"name": "Depth", "status": "pass", "detail": "The median guide has 410 reads; 200 or more is usual."},
        {"name": "Replicate agreement", "status": "fail", "detail": f"{HOSTILE} has an r of 0.1, and was left out."},
        {"name": "Evenness", "status": "warn", "detail": "The Gini index is 0.24; under 0.2 is usual."},
    ],
    "left_out": [{"kind": "gene", "reason": "it has no reads", "items": ["LOST1", HOSTILE]}],
}


def screen(count, first_names=()):
    """Genes, the best first, and four guides for each."""
    random = np.random.default_rng(0)
    names = [*first_names, *(f"G{at}" for at in range(len(first_names), count))]
    p = np.sort(np.r_[10 ** random.uniform(-12, -6, HITS), random.uniform(0.01, 1, count - HITS)])
    effect = np.sqrt(-np.log(p)) * random.choice([-1, 1], count) * random.uniform(0.3, 0.7, count)
    genes = pd.DataFrame({"gene": names, "rank": np.arange(count) + 1, "effect": effect, "p": p})
    genes["fdr"] = np.r_[np.linspace(0.001, 0.02, HITS), np.linspace(0.2, 1, count - HITS)]
    genes["direction"] = np.where(effect > 0, "enriched", "depleted")
    genes["share"], genes["hit"] = random.integers(0, 5, count) / 4, genes["fdr"] <= 0.05
    guides = genes.loc[genes.index.repeat(4), ["gene", "effect"]].reset_index(drop=True)
    bases = np.array(list("ACGT"))[random.integers(0, 4, (len(guides), 20))].view("U20").ravel()
    guides.insert(1, "guide", guides["gene"] + "_" + bases)
    for name in ("replicate_A", "replicate_B", "replicate_C"):
        guides[name] = guides["effect"] + random.normal(0, 0.3, len(guides))
    return genes, guides


def picture(colour):
    """A square of one colour, as a data URI."""
    stream = io.BytesIO()
    Image.new("RGBA", (8, 8), colour).save(stream, "png")
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def plates(genes):
    index = pd.MultiIndex.from_product([["P1", "P2", HOSTILE], list("ABCDEFGHIJKLMNOP"), range(1, 25)])
    wells = index.to_frame(index=False, name=["plate", "row", "column"])
    noise = np.random.default_rng(0).normal(size=len(wells))
    return wells.assign(
        well=wells["row"] + wells["column"].astype(str).str.zfill(2),
        gene=np.resize(genes["gene"], len(wells)),
        role=wells["column"].map({1: "negative", 24: "positive"}).fillna("sample"),
        raw=100 + wells["column"] + 5 * noise,
        z=noise,
    )


def network(genes):
    random = np.random.default_rng(0)
    nodes = genes[["gene", "direction"]].head(150).assign(x=random.normal(size=150), y=random.normal(size=150) / 2)
    edges = pd.DataFrame(
        {"source": nodes["gene"][1:].to_numpy(), "target": nodes["gene"][np.arange(149) // 3].to_numpy()}
    )
    return Network("Partners", nodes, edges.assign(confidence=0.9), colour="direction")


def gene_cards(genes, guides, more=()):
    replicates = Points(guides, ["replicate_A", "replicate_B", "replicate_C"], "guide")
    evidence = [Plot("Replicates", [replicates], x_title="effect", x_lines={0: ""}), *more]
    return Cards("gene", genes, [*evidence, Table("Guides", guides, wide=True, file="guides.csv")], file="genes.csv")


def everything():
    genes, guides = screen(400, ["G10X", "G1", "G2", "G3", HOSTILE])
    doses = pd.DataFrame({"gene": "G1", "dose": 10 ** np.linspace(-3, 1, 9), "effect": np.tanh(np.linspace(2, -2, 9))})
    doses = doses.assign(low=doses["effect"] - 0.2, high=doses["effect"] + 0.2)
    curve = [Lines(doses, "dose", "effect", interval=("low", "high"), shape="spline"), Points(doses, "dose", "effect")]
    cells = genes[:6].assign(label=genes["gene"], picture=picture("navy"), outlines=picture("#fff4"), width=170.0)
    pathways = pd.DataFrame({"pathway": ["Ribosome"], "fdr": [1e-60], "members": ["G1, G2, LOST1"]})
    bars = Plot("Best effects", [Bars(genes[:8], "effect", "gene", name="gene", colour="direction")])
    maps = {"Before correction": "raw", "After correction": "z"}
    sections = [
        Section("Hits", [Table("Genes", genes, wide=True, plots=[volcano(genes, "effect", 0.05), bars])]),
        Section(
            "Directions",
            [
                Menu("Direction", "direction", [Table("One way", genes[["gene", "direction"]])]),
                Choice("Direction", {"depleted": ["They fell."], "enriched": ["They rose."]}),
                Choice("Direction", {"depleted": [Figure("Raw", [{"type": "bar", "y": np.array([1.0, np.nan, 3])}])]}),
            ],
        ),
        Section(
            "Plates",
            [PlateMap("Viability", plates(genes), maps, content="gene", control="role", limit={"After correction": 4})],
        ),
        Section("Network", [network(genes), Gallery("Cells", cells, unit="µm")]),
        Section("Nothing", []),
    ]
    more = [Plot("Curve", curve, log_x=True), Gallery("Its cells", cells)]
    cards = [gene_cards(genes, guides, more), Cards("pathway", pathways)]
    return Report(sections, "Guides were counted.", cards=cards, columns=COLUMNS, terms={"seed": "Bases 2 to 8."})


def genome_wide(count):
    genes, guides = screen(count)
    table = Table("Genes", genes, wide=True, plots=[volcano(genes, "effect", 0.05)], file="genes.csv")
    return Report([Section("Hits", [table])], cards=[gene_cards(genes, guides)], columns=COLUMNS)


def write(folder, report):
    (folder / "report.html").write_text(render("Example", report, RECORD), "utf-8")
    return folder


def empty_size(folder):
    return (write(folder, Report([])) / "report.html").stat().st_size
