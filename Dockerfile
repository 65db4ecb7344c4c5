# Any image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
# The dependencies come first, so that a change to the source does not install them again.
COPY pyproject.toml constraints.txt ./
# For a private package index, build with --secret id=pip,src=pip.conf. It stays out of the image.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    python3 -m venv /opt/fairweir \
    && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >needs.txt \
    && /opt/fairweir/bin/pip install --no-cache-dir --only-binary=:all: --constraint constraints.txt --requirement needs.txt
COPY . .
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    /opt/fairweir/bin/pip install --no-cache-dir --only-binary=:all: --constraint constraints.txt . \
    && /opt/fairweir/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title=fairweir org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/fairweir /opt/fairweir
ENV PATH=/opt/fairweir/bin:/usr/local/bin:/usr/bin:/bin PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# A number, since the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["fairweir"]
CMD ["--help"]
