def mean(values):
    """The arithmetic mean of any iterable of numbers. Raises ValueError when it is empty."""
    raise NotImplementedError
