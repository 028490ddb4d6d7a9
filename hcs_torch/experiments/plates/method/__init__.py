"""From corrected plates to scores, seeds and off-target transcripts."""
