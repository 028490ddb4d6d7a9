"""From fields of pixels to tables of cells and wells."""
