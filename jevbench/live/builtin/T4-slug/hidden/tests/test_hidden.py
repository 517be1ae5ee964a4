import unittest

from slug import slugify


class Hidden(unittest.TestCase):
    def test_accents_and_punctuation(self):
        self.assertEqual(slugify("  Pão de Açúcar, 2? "), "pao-de-acucar-2")

    def test_nothing_left(self):
        self.assertEqual(slugify("_!?"), "")

    def test_has_tests_of_its_own(self):
        from tests import test_slug

        self.assertTrue(unittest.defaultTestLoader.loadTestsFromModule(test_slug).countTestCases())
