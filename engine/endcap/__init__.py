"""The engine: releases, stores and the one ranking path."""
