"""Grids of `evaluate` runs, and their tables and report."""
