"""Hypotheses about a session, each tied to its real events."""
