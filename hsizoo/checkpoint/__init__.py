"""A shared checkpoint: one safetensors file with JSON metadata. Opening it runs no code from it."""
