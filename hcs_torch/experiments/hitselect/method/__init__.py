"""The method of ``hitselect``: labelled tables in, tables out."""
