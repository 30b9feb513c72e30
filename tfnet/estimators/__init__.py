"""Estimators: AnnData in, a model, AnnData out."""
