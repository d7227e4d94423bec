"""The repository that `postbell demo` hands to its coders. Amounts are in cents."""


def subtotal(prices):
    return sum(prices)
