"""Text, tables, figures and pages that are drawn from results. Nothing here runs a model.

`run/` presents one run, `study/` many runs, `inspect/` a file, and `assessment` the check of a map. They share
`formats` (a table as text, Markdown and LaTeX), `drawing` and `figures` (matplotlib), and `templates` (HTML).
"""
