"""The formats that only ``images`` reads."""
