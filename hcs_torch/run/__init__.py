"""What every run shares: its settings, its result, its record and its output folder."""
