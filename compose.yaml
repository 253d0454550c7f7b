# Two servers and two workers on one PostgreSQL queue, with a Dask cluster for large jobs.
# See docs/deployment.md.

x-corefit: &corefit
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  volumes: [data:/data]

x-node: &node
  <<: *corefit
  environment:
    COREFIT_API_KEYS: ${COREFIT_API_KEYS:?set it to name:key pairs}
    COREFIT_DATABASE: postgresql://corefit@postgres/corefit
    COREFIT_DATA_ROOTS: ${COREFIT_DATA_ROOTS:-}
    COREFIT_DASK: tcp://scheduler:8786
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random text}
  depends_on:
    postgres: {condition: service_healthy}

services:
  server-a:
    <<: *node
    command: corefit serve --workers 1
    ports: ["127.0.0.1:8000:8000"]

  server-b:
    <<: *node
    command: corefit serve --workers 1
    ports: ["127.0.0.1:8001:8000"]

  worker:
    <<: *node
    command: corefit worker
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  # Dask runs whatever code reaches it, so none of its ports is published.
  scheduler:
    <<: *corefit
    command: dask scheduler --no-dashboard
    volumes: []
    healthcheck: {disable: true}

  dask-worker:
    <<: *corefit
    command: dask worker tcp://scheduler:8786 --no-dashboard
    volumes: []
    healthcheck: {disable: true}
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: corefit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random text}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U corefit
      interval: 2s
      retries: 30

volumes:
  data:
  database:
