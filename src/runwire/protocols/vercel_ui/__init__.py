"""The UI message stream of the Vercel AI SDK, as `useChat` speaks it."""
