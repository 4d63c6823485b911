"""Top-k search over scores and vectors, within the items that a query may get."""
