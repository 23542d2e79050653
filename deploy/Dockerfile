# From the repository's root: docker build -f deploy/Dockerfile -t cinebeat .
# torch's default Linux build brings its own CUDA libraries, so this image also serves GPUs.
# pyjpegls has no wheel for this Python, and the full image has a C++ compiler.
FROM python:3.14-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/cinebeat \
    && /opt/cinebeat/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-noto-core fonts-noto-cjk \
    && rm -r /var/lib/apt/lists
RUN useradd --system --uid 10001 --create-home cinebeat \
    && install -d -o cinebeat -m 700 /var/lib/cinebeat
COPY --from=build /opt/cinebeat /opt/cinebeat
ENV PATH=/opt/cinebeat/bin:$PATH CINEBEAT_DATA_DIR=/var/lib/cinebeat
USER 10001
VOLUME /var/lib/cinebeat
ENTRYPOINT ["cinebeat"]
CMD ["serve"]
