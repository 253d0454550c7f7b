"""Results to pictures and reports."""
