# The zoo's own model, and the one to try first: it learns from its labels how far to look, and fits in seconds
_target_: hsizoo.models.spreadnet.model.SpreadNet
components: 48 # of the MNF, or as many as there are bands
dilations: [1, 2, 3, 2, 1, 1] # of the spreading steps; their sum is the radius that a pixel sees
prototypes: 512 # training pixels that the kernel of contexts keeps; each kernel of pixels keeps half as many
reach: null # the novelty at which familiar and new ground count equally; null: fitted
prior: null # how far new ground leans towards classes with many labels; 0 treats rare classes best; null: fitted
epochs: 1
