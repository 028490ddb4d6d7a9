"""Tables of single cells or of well profiles: text, Parquet, SQLite, AnnData and CellProfiler's exports."""
