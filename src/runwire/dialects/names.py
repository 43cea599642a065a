"""The built-in dialects. Each is the module of that name, with `_` for `-`."""

MODEL_APIS = ("openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse", "ollama")
NAMES = (*MODEL_APIS, "ag-ui", "vercel-ui", "a2ui", "langgraph", "a2a", "dify", "runwire", "mapped")
