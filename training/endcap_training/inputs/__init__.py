"""Rows from elsewhere than this machine's files: data frames, URLs, databases and SQL queries."""
