"""Penalised splines: their basis, and how many knots the data call for."""
