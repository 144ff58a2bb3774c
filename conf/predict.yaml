defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

checkpoint: ??? # a model.safetensors
input: ??? # a cube; or a folder, a glob, a list or a .csv table of them
output: ??? # the map: .tif, .hdr or .img (ENVI), .png, .npy or .gpkg (polygons); for several cubes, a folder
confidence: null # also write each pixel's highest probability to this raster
probabilities: null # also write a raster with a band of probabilities for each class
novelty: null # also write how unlike the training pixels each pixel is; over 1, its confidence is lowered
areas: null # also write each class's pixel count and its area to this .csv
verdicts: null # also write each image's commonest class, with its share of the pixels, to this .csv
overwrite: false # true replaces a file that exists, unless it is an input
threshold: 0.0 # a pixel whose highest probability is below this stays unclassified
sieve: 0 # regions of fewer pixels than this join their neighbours
colours: null # by class name or id, such as {wheat:gold,2:2f6fc1}
mask: null # use only the pixels inside these shapes, or where this raster is not 0
exclude: null # leave out such pixels, as of clouds
white: null # the white reference of a raw scan
dark: null # its dark reference
scale: null # multiply the input by this to bring it to the model's unit
match: true # correct the input's gain and offset, and refuse one that cannot fit; false uses it as it is
variable: null # the cube's name, in a file that holds several arrays
band_axis: null # the axis of the bands, in an array that does not say
nodata: null # the value that marks missing data, if the file does not say
wavelengths: null # the band centres, if the file does not say
device: auto # auto, cpu, cuda or cuda:1
progress: true
