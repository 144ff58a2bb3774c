"""Classifiers and reducers of single spectra, which need no gradient steps."""
