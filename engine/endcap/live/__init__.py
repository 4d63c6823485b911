"""A release and a store, kept in step while serving."""
