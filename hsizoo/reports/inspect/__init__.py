"""`hsizoo inspect`: what a file holds, as text."""
