"""jtree's back ends: arrays in, arrays out. `contract` says what crosses the seam."""
