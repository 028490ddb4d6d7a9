"""The method of ``scudo``: labelled tables in, tables out."""
