# The spectral angle mapper: it ignores brightness, and works from one spectrum a class
# authors: Kruse, Lefkoff, Boardman, Heidebrecht, Shapiro, Barloon and Goetz
# title: The Spectral Image Processing System (SIPS): interactive visualization and analysis of imaging spectrometer data
# venue: Remote Sensing of Environment 44
# year: 1993
# doi: 10.1016/0034-4257(93)90013-N
_target_: hsizoo.models.classical.sam.SpectralAngle
references: null # mean (of each class) or each (spectrum); null: each for a list of spectra, else mean
epochs: 1
