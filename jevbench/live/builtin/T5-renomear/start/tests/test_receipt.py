import unittest

from receipt import receipt


class Receipt(unittest.TestCase):
    def test_total(self):
        self.assertEqual(receipt([(2, 3), (4, 1)]), "Total: 10")
