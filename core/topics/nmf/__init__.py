"""Online non-negative matrix factorisation."""
