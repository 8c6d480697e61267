"""Stands in for the runtime simpler, on which PyPTO's programs and simpler's own scene tests run."""
