import unittest

from settings import load


class Hidden(unittest.TestCase):
    def test_the_setting_itself_changed(self):
        self.assertEqual(load(), {"max_loans": 5, "loan_days": 14})
