"""`hsizoo report`: many runs as tables and figures. Start at `report.report`.

`collect` reads the runs, and `rows` groups them by their `settings`. `tables`, `leaderboard`, `csv_tables`, `charts`
and `maps` present the rows, with the help of `significance` and the `published` values.
"""
