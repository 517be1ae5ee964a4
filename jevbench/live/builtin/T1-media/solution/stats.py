def mean(values):
    numbers = list(values)
    if not numbers:
        raise ValueError("no values")
    return sum(numbers) / len(numbers)
