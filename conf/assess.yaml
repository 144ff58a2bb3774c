defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

map: ??? # a raster of class ids
reference: ??? # points drawn at random, with their true class
column: null # the column of the true classes, as names or ids; null: truth
layer: null # the points' layer, in a file that holds several
output: null # also write every figure to this .json
nodata: null # the map's value for no data, if the file does not say
names: null # class names by id, if the file does not say: {1:wheat,2:water}
variable: null # the map's name, in a file that holds several arrays
overwrite: false # true replaces a file that exists, unless it is an input
