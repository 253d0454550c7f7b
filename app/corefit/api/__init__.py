"""The HTTP door: parse a request, call the service, render the answer."""
