# A linear discriminant of one pixel's bands, with shrinkage: quick, and good with few labels or a spectral library
# authors: Fisher
# title: The use of multiple measurements in taxonomic problems
# venue: Annals of Eugenics 7
# year: 1936
# doi: 10.1111/j.1469-1809.1936.tb02137.x
_target_: hsizoo.models.classical.lda.LDA
shrinkage: 0.01 # of the covariance, from 0 to 1; or auto, for Ledoit and Wolf's estimate
epochs: 1
