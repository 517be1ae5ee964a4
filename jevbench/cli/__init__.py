"""The commands. Data libraries are imported inside them, to keep start-up fast."""
