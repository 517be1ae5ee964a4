"""One document model, the sections that fill it, and its renderers."""
