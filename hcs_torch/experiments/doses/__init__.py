"""Dose-response curves for every treatment, feature and condition of a screen."""
