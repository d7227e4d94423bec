import unittest

from cart import subtotal


class Cart(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(subtotal([1200, 800]), 2000)
