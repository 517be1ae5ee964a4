import unittest

import orders
import receipt


class Hidden(unittest.TestCase):
    def test_new_name(self):
        self.assertEqual(orders.order_total([(5, 2)]), 10)

    def test_old_name_is_gone(self):
        self.assertNotIn("calc", {**vars(orders), **vars(receipt)})
