"""What the back ends must agree on to boost to the same bits. docs/boosting.md outlines it."""
