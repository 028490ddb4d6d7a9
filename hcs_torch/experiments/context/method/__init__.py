"""The method of ``context``: labelled tables in, tables out."""
