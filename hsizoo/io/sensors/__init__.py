"""Sensors' products, which keep their wavelengths, scales or map grid in places of their own."""
