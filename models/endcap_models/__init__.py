"""The neural models, one a file."""
