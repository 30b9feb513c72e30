"""Hidden variable dynamic modelling: `dx/dt = B + S f(t) - D x`. Times are in hours throughout."""
