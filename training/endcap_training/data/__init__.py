"""The log and the catalogue, as training holds them."""
