"""The formats that only ``scudo`` reads."""
