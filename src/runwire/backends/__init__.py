"""The adapter interface, and the adapters that come with runwire."""
