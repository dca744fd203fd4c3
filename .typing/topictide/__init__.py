"""Lets mypy and import-linter see the folders under their installed names."""
