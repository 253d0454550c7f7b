"""A seeded, mutation-based fuzzer for the file parsers that corefit implements itself."""
