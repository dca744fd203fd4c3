"""Word counts to topics."""
