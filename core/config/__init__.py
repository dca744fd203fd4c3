"""Option declarations, argument conversion and user paths. It imports no numerical library."""
