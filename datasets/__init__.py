"""The registry of public data and the simulated example, shipped as `tfnet.bundled`."""
