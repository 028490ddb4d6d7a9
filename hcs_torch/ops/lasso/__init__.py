"""Lasso logistic regression, for many fits at once."""
