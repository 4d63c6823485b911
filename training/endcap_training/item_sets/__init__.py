"""Fits EX3 and the complements: all that `/explain`, `/similar` and `/bought-together` need."""
