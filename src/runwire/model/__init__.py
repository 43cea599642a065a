"""Events, messages, selectors, the writer and the reducer. No I/O."""
