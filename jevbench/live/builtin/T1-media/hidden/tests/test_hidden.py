import unittest

from stats import mean


class Hidden(unittest.TestCase):
    def test_generator(self):
        self.assertEqual(mean(n for n in (1, 2)), 1.5)

    def test_empty(self):
        self.assertRaises(ValueError, mean, [])
