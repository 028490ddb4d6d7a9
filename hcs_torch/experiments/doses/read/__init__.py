"""Plain tables of treatment, dose and response."""
