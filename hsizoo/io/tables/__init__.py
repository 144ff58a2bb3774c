"""CSV files, and the lists of spectra and of images that they hold."""
