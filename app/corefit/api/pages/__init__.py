"""Pages for people. They call the service as the routes do, and judge nothing themselves."""
