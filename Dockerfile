# Untested: no Docker engine was at hand to build it. See docs/server.md for how to run it.
FROM python:3.11-slim-bookworm

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/broadsheet
COPY constraints.txt ./
# PyPI's own PyTorch brings gigabytes of GPU libraries.
RUN pip install --no-cache-dir --constraint constraints.txt \
    --index-url https://download.pytorch.org/whl/cpu torch
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt ".[serve]"

RUN useradd --uid 1000 --create-home broadsheet && install -d -o broadsheet /data
USER broadsheet
WORKDIR /data
VOLUME /data
ENV BROADSHEET_MODEL=/data/model \
    BROADSHEET_HOST=0.0.0.0 \
    BROADSHEET_PORT=8000 \
    BROADSHEET_CACHE=/data/cache \
    HF_HOME=/data/cache/hub \
    NUMBA_CACHE_DIR=/data/cache/numba

EXPOSE 8000
HEALTHCHECK --start-period=180s CMD ["python", "-c", \
    "import os, urllib.request as web; web.urlopen(f\"http://127.0.0.1:{os.environ['BROADSHEET_PORT']}/healthz\")"]
ENTRYPOINT ["broadsheet"]
CMD ["serve"]
