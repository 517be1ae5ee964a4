"""Paid requests: HTTP, retries, prices, and the ledger with its ceiling."""
