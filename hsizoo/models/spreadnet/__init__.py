"""SpreadNet, the zoo's own model.

`model` scores a pixel and gathers what the fit needs. `experts` lists the experts and weighs them, and `views` holds
the kernels that they are linear in.
"""
