"""From label files to classes and labelled pixels."""
