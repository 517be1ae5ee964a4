from orders import order_total


def receipt(items):
    return f"Total: {order_total(items)}"
