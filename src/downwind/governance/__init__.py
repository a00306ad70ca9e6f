"""Labels, as pure functions of the graph and the configuration."""
