# The 695 training and 9,671 test pixels of Indian Pines that many papers share. You supply the two masks.
defaults:
  - masks
  - _self_

train: ${oc.select:masks,.}/IndianTR123_temp123.tif
test: ${oc.select:masks,.}/IndianTE123_temp123.tif
