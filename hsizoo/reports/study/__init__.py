"""`hsizoo report`: many runs as tables and figures."""
