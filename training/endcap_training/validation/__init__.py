"""Held-out events, and the scores of lists on them."""
