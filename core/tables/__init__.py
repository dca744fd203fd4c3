"""The definitions of the tables that users see, and their registry."""
