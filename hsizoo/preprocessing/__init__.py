"""What happens to a cube's values before a model sees them."""
