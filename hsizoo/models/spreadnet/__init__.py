"""SpreadNet, the zoo's own model: `model` is the network, and `experts` is how it scores a pixel."""
