"""From blocks of reads to counts."""
