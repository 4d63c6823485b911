"""The items and their attributes: filters, search and content vectors."""
