"""Scoring and comparing runs."""
