"""The requests and results of the public interface, written once for every door."""
