//! A simulated LLM provider for four APIs, with history rules and a prompt cache.
