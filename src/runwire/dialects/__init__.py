"""One module for each backend format: a request builder and a decoder. No I/O."""
