"""The public interface. `ptolab` itself exports its names."""
