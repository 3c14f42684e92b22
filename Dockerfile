# Any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# For a package mirror, or a proxy with its own CA.
ARG PIP_INDEX_URL
ARG PIP_CERT
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements.lock ./
RUN python3 -m venv /opt/podfit \
    && /opt/podfit/bin/pip install --no-compile --no-deps --only-binary :all: -r requirements.lock
COPY . .
# The root filesystem is read-only at run time, so whatever is not compiled here is compiled at every start.
RUN /opt/podfit/bin/pip install --no-compile --no-deps . \
    && /opt/podfit/bin/pip check \
    && /opt/podfit/bin/pip uninstall --yes pip setuptools \
    && find /opt/podfit -type d -name tests -prune -exec rm -r {} + \
    && /opt/podfit/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/podfit/lib

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title=podfit org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/podfit /opt/podfit
# The official Python images ship the standard library without bytecode.
RUN python3 -m compileall -q -j 0 -x '/(tests?|idlelib|lib2to3|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
# NumPy's BLAS would start a thread for each of the node's cores.
ENV PATH=/opt/podfit/bin:$PATH PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
USER 65532:65532
ENTRYPOINT ["/opt/podfit/bin/podfit"]
