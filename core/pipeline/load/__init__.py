"""Loading files into a study."""
