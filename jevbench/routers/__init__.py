"""Routers: a state and tools in, a choice and probabilities out."""
