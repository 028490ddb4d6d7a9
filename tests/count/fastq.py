"""Small FASTQ files, written the obvious way."""

import gzip

from hcs_torch.experiments.count.simulate import PROMOTER, SCAFFOLD, STAGGERS


def reverse_complement(text):
    return text.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def amplicon(guide, stagger=0, length=70):
    return (STAGGERS[stagger % len(STAGGERS)] + PROMOTER + guide + SCAFFOLD)[:length]


def staircase(sequences):
    """Staggered reads in which the first guide comes once, the second twice, and so on."""
    guides = [guide for number, guide in enumerate(sequences) for _ in range(number + 1)]
    return [amplicon(guide, number) for number, guide in enumerate(guides)]


def misread(text, at, letter=None):
    return text[:at] + (letter or "ACGT"["TACG".index(text[at])]) + text[at + 1 :]


def fastq_text(reads, name="@r{}"):
    return "".join(f"{name.format(number)}\n{read}\n+\n{'@' * len(read)}\n" for number, read in enumerate(reads))


def write_fastq(path, reads, name="@r{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = fastq_text(reads, name).encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path
