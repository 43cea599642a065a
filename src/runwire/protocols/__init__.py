"""One module for each frontend protocol: a request parser and an encoder. No I/O."""
