FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/corefit \
    && /opt/corefit/bin/pip install --no-cache-dir -c /source/constraints.txt '/source[scans,dask,cloud,postgres]'

FROM python:3.11-slim
COPY --from=build /opt/corefit /opt/corefit
ENV PATH=/opt/corefit/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/corefit \
    COREFIT_HOST=0.0.0.0 \
    COREFIT_PORT=8000 \
    COREFIT_DATA_DIR=/data
# Any user may write to /data, so that --user works. What the service puts there is private.
RUN useradd --uid 10001 --create-home corefit \
    && install -d -m 1777 /data \
    && install -d -o corefit -g corefit /var/cache/corefit
USER 10001
WORKDIR /data
# Kernels are compiled for the CPU that builds the image. Another kind compiles again at its start.
RUN corefit compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=300s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['COREFIT_PORT'])); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["corefit", "serve"]
