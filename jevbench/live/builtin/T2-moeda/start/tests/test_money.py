import unittest

from money import format_reais


class Format(unittest.TestCase):
    def test_thousands(self):
        self.assertEqual(format_reais(123456), "R$ 1.234,56")

    def test_few_cents(self):
        self.assertEqual(format_reais(1205), "R$ 12,05")
