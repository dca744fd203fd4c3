"""Subjects: clusters of posts that span a whole run, and become its consolidated topics."""
