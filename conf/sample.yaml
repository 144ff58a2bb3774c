defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

map: ??? # a raster of class ids
output: ??? # the points: .gpkg, .geojson or .csv; a file that exists is never replaced
n: null # how many points
standard_error: null # or enough points to give the overall accuracy this standard error, such as 0.02
accuracy: 0.8 # your guess at the map's accuracy, from which the standard error follows
minimum: null # the fewest points for a class; null: half of an equal share, from 2 to 50
seed: 0
confidence: null # suggest where to label next, by this raster from predict
novelty: null # the same, by this raster; both may be given
nodata: null # the map's value for no data, if the file does not say
names: null # class names by id, if the file does not say: {1:wheat,2:water}
variable: null # the map's name, in a file that holds several arrays
