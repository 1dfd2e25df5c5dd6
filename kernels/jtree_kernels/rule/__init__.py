"""What makes a split the best on any device: constants, records and the criteria."""
