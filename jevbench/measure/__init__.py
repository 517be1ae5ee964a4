"""Scores, policies, intervals, costs and the verdict. Pure: no I/O."""
