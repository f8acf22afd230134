"""An OpenAI-compatible server that answers from documents and caches by meaning."""
