"""The method of ``llda``: labelled tables in, tables out."""
