"""The routes of each stock frontend. Each is a thin parser and encoder over the runtime."""
