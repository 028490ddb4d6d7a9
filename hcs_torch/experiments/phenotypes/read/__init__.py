"""The formats that only ``phenotypes`` reads."""
