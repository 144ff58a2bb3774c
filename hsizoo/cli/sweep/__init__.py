"""How the jobs of `hsizoo train -m` are checked and run."""
