"""How good predictions are. It works on arrays and samples, and knows no model."""
