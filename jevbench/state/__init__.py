"""What a router may see before a step."""
