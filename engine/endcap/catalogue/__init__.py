"""The items and their attributes: changes, filters, search and content vectors."""
