"""FASTQ files, libraries and tables of samples."""
