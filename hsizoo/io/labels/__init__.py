"""From label files to classes and labelled pixels.

`files` reads what one file says, `classes` has the rules for the user's settings, and `campaign` applies them to all
the files of a campaign together. A single scene is a campaign of one image.
"""
