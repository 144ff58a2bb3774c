defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

checkpoint: ??? # a model.safetensors
input: ??? # the cube
output: ??? # a float32 raster with a band for each feature: .tif, .hdr or .img (ENVI), or .npy
overwrite: false # true replaces a file that exists, unless it is an input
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
