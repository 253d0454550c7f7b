"""What /metrics shows. No label holds a caller's text."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 3, 10, 60, 600)

request_seconds = Histogram(
    "corefit_http_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=_SECONDS,
)
job_seconds = Histogram(
    "corefit_job_seconds", "Time that this process's jobs ran", ["kind", "status"], buckets=_SECONDS
)
open_jobs = Gauge("corefit_open_jobs", "Unfinished jobs in the shared queue", ["status"])
warm_workers = Gauge("corefit_warm_workers", "This process's job workers that are ready")
worker_deaths = Counter("corefit_worker_deaths", "Workers that ended in the middle of their work")
ready = Gauge("corefit_ready", "1 while a new job would be accepted and run")
disk_free_bytes = Gauge("corefit_disk_free_bytes", "Room on the data folder's disk")
memory_bytes = Gauge("corefit_memory_bytes", "The service's memory and its budget", ["kind"])
connections = Gauge("corefit_connections", "Open connections to this server")
