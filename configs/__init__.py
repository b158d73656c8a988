"""One config file for each method. Installed, they are `hmr_jax.configs`."""
