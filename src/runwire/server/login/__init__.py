"""Logins: tokens, service keys, a host's hook, and tickets."""
