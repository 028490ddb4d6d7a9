"""Writing the small files that the docs' examples name."""

from pathlib import Path


def save(table, name):
    Path(name).parent.mkdir(exist_ok=True)
    table.to_csv(name, sep="," if name.endswith(".csv") else "\t", index=False)


def save_sets(sets, name):
    Path(name).write_text("".join("\t".join([title, "", *genes]) + "\n" for title, genes in sets.items()))


def save_list(genes, name):
    Path(name).write_text("\n".join(genes))
