"""The search, the coresets and the audit for any one surface with a Jacobian."""
