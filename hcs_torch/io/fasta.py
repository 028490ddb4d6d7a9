"""Named sequences from FASTA files."""

from collections.abc import Sequence
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.reader.text import text_blocks
from hcs_torch.ledger import Ledger


def read_fasta(paths: Sequence[Path], ledger: Ledger) -> dict[str, str]:
    """Each record's sequence in capitals, by the first word of its header. Records without one are left out."""
    sequences: dict[str, str] = {}
    for path in paths:
        lines = [line.strip() for line in b"".join(text_blocks(path)).decode().splitlines()]
        text = "\n".join(line for line in lines if line and not line.startswith((";", "#")))
        if not text.startswith(">"):
            raise InputError(f"{path} is not a FASTA file; start each transcript with a line '>NAME'")
        for record in text[1:].split("\n>"):
            header, _, body = record.partition("\n")
            name, sequence = next(iter(header.split()), ""), "".join(body.split()).upper()
            if not name or sequence in ("", "SEQUENCEUNAVAILABLE"):  # as BioMart writes for a transcript without a UTR
                ledger.leave_out("transcript", "no name or no sequence", [name or sequence[:20]])
            elif sequences.setdefault(name, sequence) != sequence:
                raise InputError(f"{path} has two sequences named {name!r}; give each a name of its own")
    if not sequences:
        raise InputError(f"{some(paths)} holds no sequence; export it again")
    return sequences
