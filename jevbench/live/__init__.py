"""The tool loop, the sandbox, and the two live tests."""
