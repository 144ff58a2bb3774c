"""Plain modules and ops that work in any network. They import torch alone."""
