"""`sample` and `assess`: points at which to check a map, and the accuracy and areas that they give."""
