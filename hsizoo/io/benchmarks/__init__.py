"""The benchmark scenes: what they are, and how they are found, fetched and loaded."""
