"""Lists for Python callers: from a release in this process, or from a service over HTTP."""
