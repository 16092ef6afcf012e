"""The method, as functions from arrays to arrays. Equation numbers are the paper's."""
