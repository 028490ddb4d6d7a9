"""Image-based profiles of wells: which treatments are active, and which act alike."""
