"""Files about plates: measurements, grids and layouts."""
