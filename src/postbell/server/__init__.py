"""The Litestar app. Its API, MCP endpoint and console only decode, call one hub operation, and encode."""
