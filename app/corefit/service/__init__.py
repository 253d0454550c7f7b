"""Jobs, datasets and streams: the database, the data folder and the workers."""
