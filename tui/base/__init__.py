"""The base classes of the screens, and the services that they share."""
