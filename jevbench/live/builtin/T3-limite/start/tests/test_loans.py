import unittest

from loans import may_borrow


class Loans(unittest.TestCase):
    def test_fifth_book(self):
        self.assertTrue(may_borrow(4))

    def test_sixth_book(self):
        self.assertFalse(may_borrow(5))
