"""Proofs that hold for all arguments. Where one cannot be completed, nothing is claimed."""
