"""Releases and the archive in an S3-compatible store. It needs the `s3` extra."""
