"""The LangGraph server's API, as the `useStream` hooks and the SDKs speak it: run streams, and channels."""
