"""The method of ``phenotypes``: labelled tables in, tables out."""
