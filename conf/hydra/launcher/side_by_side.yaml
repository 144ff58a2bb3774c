# The default of `hsizoo train -m`: this machine runs several jobs at once, as many as side_by_side= says.
_target_: hydra_plugins.hsizoo_launcher.SideBySideLauncher
