"""Regression from a formula."""
