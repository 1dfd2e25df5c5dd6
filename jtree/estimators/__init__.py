"""Parameters become a split rule; fit, predict and cross-validation."""
