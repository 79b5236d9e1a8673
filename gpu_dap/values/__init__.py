"""Expressions and variable trees, for every target."""
