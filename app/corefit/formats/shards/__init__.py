"""Many files, here or in a bucket, as the rows of one table."""
