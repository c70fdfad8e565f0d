"""Extension modules, built from the folders of native/."""
