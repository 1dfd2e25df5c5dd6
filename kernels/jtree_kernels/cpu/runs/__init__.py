"""Finding the best cut among one feature's values."""
