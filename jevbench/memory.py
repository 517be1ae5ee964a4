"""Tunes a process of our own. The library never does this to its caller's."""

import gc


def expect_short_lived_data() -> None:
    gc.set_threshold(1_000_000)  # most objects here are in no cycle, and looking for cycles is the cost
    # glibc keeps freed memory up to twice the largest block yet freed. Until one like this is, it hands each array's
    # pages back and then faults them in again, which takes a quarter of a full report's time.
    bytes(31 * 2**20)
