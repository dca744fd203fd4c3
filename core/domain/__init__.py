"""Plain records and calendar arithmetic, with no I/O."""
