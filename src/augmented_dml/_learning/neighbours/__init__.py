"""Removes the bias that is left where the residuals of neighbouring rows are still alike."""
