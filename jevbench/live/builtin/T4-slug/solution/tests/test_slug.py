import unittest

from slug import slugify


class Slug(unittest.TestCase):
    def test_words(self):
        self.assertEqual(slugify("Olá, mundo"), "ola-mundo")
