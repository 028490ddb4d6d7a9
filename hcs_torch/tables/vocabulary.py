"""The words that every reader knows: yes and no, the headers of genes and doses, and what a number looks like.

Headers are given as :func:`hcs_torch.tables.columns.plain` spells them, the most trusted first.
"""

import re

YES = frozenset({"yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔", "ja", "wahr", "oui", "vrai"})
NO = frozenset({"no", "n", "false", "f", "0", "0.0", "", "nein", "falsch", "non", "faux"})

GENE_HEADERS = (
    *("gene", "genesymbol", "symbol", "hgncsymbol", "officialsymbol", "officialgenesymbol", "targetsymbol"),
    *("targetgenesymbol", "annotatedgenesymbol", "genename", "standardname", "commonname", "targetgene", "genes"),
    *("geneid", "geneidentifier", "entrezid", "entrezgeneid", "systematicname", "orf", "target"),
)
GENE_ID_HEADERS = ("orf", "systematicname", "geneid", "geneidentifier", "entrezid", "entrezgeneid", "genes")
# Without the targets, which in a table of compounds describe a row and do not name it.
SYMBOL_HEADERS = tuple(name for name in GENE_HEADERS if name not in GENE_ID_HEADERS and "target" not in name)
# In a table that is known to list genes, these head them too.
LOOSE_GENE_HEADERS = (*GENE_HEADERS, "protein", "name", "id", "column1")

_MOLAR = r"(?:[munpμ]|milli|micro|nano|pico)(?:m|mol|moles?|molar)(?:(?:per)?(?:l|liter|litre))?"
_MASS = r"[munpμ]?g(?:per)?(?:[muμ]?l|kg)"
_OF_WHAT = r"(?:pert|compound|cpd|drug|treatment|final|assay)?"
_DOSE = rf"{_OF_WHAT}(?:dose|dosage|conc|concentration)"
DOSE_HEADERS = {  # by what the column holds
    "dose": re.compile(rf"{_DOSE}(?:value)?(?:in)?(?:{_MOLAR}|{_MASS}|m|molar|[munpμ]g)?|pertidose"),
    "molar": re.compile(rf"{_OF_WHAT}(?!(?:mm|nm|pm)$){_MOLAR}"),  # alone, those three are lengths or times
    "mass": re.compile(rf"{_OF_WHAT}{_MASS}"),
    "step": re.compile(rf"{_DOSE}(?:step|recode|level|index|rank|point|number|no)"),
}
DOSE_UNIT_HEADER = re.compile(rf"{_DOSE}units?")
BEFORE_DOSE_UNIT = re.compile(rf"^{_OF_WHAT}(?:dose|dosage|concentration|conc)?(?:value)?(?:in)?")  # in a header

# How text starts that a spreadsheet would run. The writer puts an apostrophe in front, and the reader takes it off.
RUNNABLE = r"('*[-=+@\t\r])"

# With either decimal mark. It only tells numbers from words: values.parse_numbers reads them.
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+|inf(inity)?)(e[-+]?\d+)?%?", re.IGNORECASE)


def yes_or_no(word: object) -> bool | None:
    """What a mark in a table or a setting says; None if it is neither a yes nor a no. A blank is a no.

    >>> [yes_or_no(word) for word in ("Y", "FALSE", "", 1, "kinase")]
    [True, False, False, True, None]
    """
    word = str(word).strip().casefold()
    return True if word in YES else False if word in NO else None


def looks_like_number(cell: str) -> bool:
    """Whether a cell is written as a number, with either decimal mark.

    >>> [looks_like_number(cell) for cell in ("-1,5e3", "12%", "7-Sep", "")]
    [True, True, False, False]
    """
    return bool(_NUMBER.fullmatch(cell))
