"""Networks as values, the builder in which algorithms edit them, and constructors."""
