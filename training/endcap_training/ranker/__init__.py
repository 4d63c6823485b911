"""Fits the ranker of `auto` on the sources' candidates."""
