"""Form measurement and verdicts, always from all of a part's points."""
