"""The networks that the three papers compare with, a file for each."""
