"""The formats that only ``llda`` reads."""
