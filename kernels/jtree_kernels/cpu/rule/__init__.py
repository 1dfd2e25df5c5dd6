"""What makes a split the best. Large and small nodes share all of this."""
