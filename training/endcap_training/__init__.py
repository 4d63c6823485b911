"""The offline jobs: read, split, fit, export and evaluate."""
