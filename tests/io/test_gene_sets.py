import pytest

from hcs_torch import InputError
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.ledger import Ledger


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("s.gmt", "a, b\tfor x, y, z, w\tA\tNA\t\tA\nc\t\tB\n\n", {"a, b": ["A", "NA"], "c": ["B"]}),
        ("s.gmt", "My sets\na,,A,B\nc,,C,\n", {"a": ["A", "B"], "c": ["C"]}),
        ("s.txt", "a\tabout it\tA\tB\n", {"a": ["A", "B"]}),
        ("s.txt", "A\tB\tC\tD\n", {"s": ["A", "B", "C", "D"]}),
        ("s.txt", "Non-Targeting 1\nNon-Targeting 2\n", {"s": ["Non-Targeting 1", "Non-Targeting 2"]}),
        ("s.rnk", "A\t2.5\nB\t-1\n", {"s": ["A", "B"]}),
        ("s.csv", "gene,label\nA,1\nB,0\nC,1\n", {"s": ["A", "C"]}),
        ("s.csv", "Gene,Group\nA,p\nB,q\n", {"p": ["A"], "q": ["B"]}),
        ("s.txt", "# known\nA\n B \n\nNA\n", {"s": ["A", "B", "NA"]}),
        ("s.txt", "A, B, C\n", {"s": ["A", "B", "C"]}),
        ("s.csv", "Gene Symbol\nA\nB\n", {"s": ["A", "B"]}),
        ("s.csv", "rank,gene,score\n1,A,3\n2,B,2\n", {"s": ["A", "B"]}),
        ("s.csv", "pathway,gene\np,A\nq,B\np,C\n", {"p": ["A", "C"], "q": ["B"]}),
    ],
)
def test_forms(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert read_gene_sets([tmp_path / name], Ledger()) == expected


def test_columns_without_a_header_are_not_merged(tmp_path):
    (tmp_path / "s.csv").write_text("DDR,Mito\nATM,PLK1\nATR,BUB1\n")
    with pytest.raises(InputError, match="several columns and no header"):
        read_gene_sets([tmp_path / "s.csv"], Ledger())


def test_two_sets_of_one_name(tmp_path):
    (tmp_path / "s.gmt").write_text("a\t\tA\na\t\tB\n")
    with pytest.raises(InputError, match="second gene set named 'a'"):
        read_gene_sets([tmp_path / "s.gmt"], Ledger())


@pytest.mark.parametrize(
    ("name", "descriptions"),
    [("t.gmx", "na\tna"), ("t.gmx", "a pathway\tmine"), ("t.gmx", "\t"), ("t.txt", "na\tna")],
)
def test_a_gmx_has_a_set_a_column(tmp_path, name, descriptions):
    (tmp_path / name).write_text(f"one\ttwo\n{descriptions}\nA\tC\nB\tD\n\tE\n")
    assert read_gene_sets([tmp_path / name], Ledger()) == {"one": ["A", "B"], "two": ["C", "D", "E"]}


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("HALLMARK_HYPOXIA.v2024.1.Hs.grp", "HALLMARK_HYPOXIA\n", "HALLMARK_HYPOXIA"),
        ("geneset.grp", "HYPOXIA\n# https://example.org/HYPOXIA\n", "HYPOXIA"),
        ("geneset.grp", "HYPOXIA\n> Genes up in low oxygen.\n", "HYPOXIA"),
        ("my_set.grp", "my_set\n", "my_set"),
        ("TP53.grp", "# partners of TP53\n", "TP53"),
    ],
)
def test_a_grp_may_start_with_its_name(tmp_path, name, start, expected):
    (tmp_path / name).write_text(f"{start}TP53\nATM\nMYC\n")
    assert read_gene_sets([tmp_path / name], Ledger()) == {expected: ["TP53", "ATM", "MYC"]}
