"""OpenAI's chat protocol. It needs the serve extra."""
