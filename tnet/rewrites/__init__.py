"""Graph rewrites: merge, split, QR, canonical forms, the SVD at a bond, and bond expansion."""
