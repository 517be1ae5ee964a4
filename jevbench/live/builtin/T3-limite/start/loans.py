from settings import load


def may_borrow(books_held):
    return books_held < load()["max_loans"]
