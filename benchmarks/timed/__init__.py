"""The sections of `make bench`, which `benchmarks/speed.py` lists."""
