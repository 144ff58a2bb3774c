# @package _global_
# Your own files: data.cube=... data.labels=...
defaults:
  - override /split: spatial

data:
  name: null # null: the cube's file name
  cube: ???
  labels: ??? # a raster, or polygons or points
  variable: null # the cube's name, in a file that holds several arrays
  band_axis: null # the axis of the bands, in an array that does not say
  nodata: null # the value that marks missing data, if the file does not say
  wavelengths: null # the band centres, if the file does not say
  labels_variable: null # the labels' name, in a file that holds several arrays
  column: null # the class column of vector labels
  layer: null # their layer, in a file that holds several
  unlabelled: null # the values that mean "no label"; null: 0, negative values and nodata
  ignore: [] # classes to leave out, by id or name
  names: null # class names by id, if the file does not say
  train_fraction: 0.8 # under split=random
