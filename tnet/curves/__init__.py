"""Space-filling curves: orders in which to read the pixels of an image or a volume."""

from tnet.curves.curve import Curve
from tnet.curves.recursive import hilbert, moore, peano
from tnet.curves.scans import morton, raster, snake, spiral

__all__ = ["Curve", "hilbert", "moore", "morton", "peano", "raster", "snake", "spiral"]
