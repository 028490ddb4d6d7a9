"""The method of ``mram``: labelled tables in, tables out."""
