"""Networks whose outputs are rows and columns: constructors, products and expectation values."""
