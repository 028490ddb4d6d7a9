"""The usual names of the columns in Labeled LDA's inputs, as plain names, the most trusted first."""

from hcs_torch.tables.vocabulary import GENE_ID_HEADERS, SYMBOL_HEADERS

GENE_COLUMNS = (*GENE_ID_HEADERS, *SYMBOL_HEADERS)
CATEGORY_COLUMNS = (
    *("category", "categories", "function", "functions", "funcat", "label", "labels", "annotation", "pathway"),
    *("geneset", "set", "goterm", "goslimterm", "term", "go", "goid", "complex", "class"),
)
WORDING_COLUMNS = ("name", "categoryname", "termname", "description")  # spell a category's code out
EXPERIMENT_COLUMNS = ("experiment", "contrast", "sample", "screen")
TREATMENT_COLUMNS = ("treatment", "group", "condition", "compound", "drug")
