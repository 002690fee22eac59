"""Sums of cross-products in double-double, and what follows from them."""
