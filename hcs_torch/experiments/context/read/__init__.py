"""The formats that only ``context`` reads."""
