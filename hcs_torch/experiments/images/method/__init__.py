"""The method of ``images``: labelled tables in, tables out."""
