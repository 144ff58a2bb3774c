"""How a method is trained and how it maps: the Lightning hooks and, in `fast`, quicker paths to the same results."""
