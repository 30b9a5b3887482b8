"""Conversions to and from other libraries, each of which is imported only when it is used."""

from tnet.io.conversions.einsum import to_einsum
from tnet.io.conversions.networkx import from_networkx
from tnet.io.conversions.quimb import from_quimb, to_quimb
from tnet.io.conversions.tensorly import from_tensorly, to_tensorly

__all__ = ["from_networkx", "from_quimb", "from_tensorly", "to_einsum", "to_quimb", "to_tensorly"]
