def order_total(items):
    return sum(price * quantity for price, quantity in items)
