"""One run: fit, score, and keep what a report needs."""
