"""The table reader: from any table file to a DataFrame."""
