def calc(items):
    return sum(price * quantity for price, quantity in items)
