import unittest

from money import format_reais


class Hidden(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(format_reais(0), "R$ 0,00")

    def test_negative(self):
        self.assertEqual(format_reais(-100005), "-R$ 1.000,05")
