"""The formats that only ``hitselect`` reads."""
