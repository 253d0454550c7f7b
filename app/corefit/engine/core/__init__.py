"""Points, fits and families: what every algorithm is written over."""
