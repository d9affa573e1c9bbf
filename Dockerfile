FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /src
COPY . .
RUN pip install --constraint constraints.txt .
# A new named volume takes its owner and its first content from these folders.
RUN useradd --uid 10001 --create-home gridhelm \
    && mkdir /models /data /secrets \
    && cp -r models/demo models/demo-depot /models/ \
    && chown -R gridhelm /models /data /secrets
ENV GRIDHELM_REGISTRY=/models GRIDHELM_DATA_DIR=/data
WORKDIR /data
ENTRYPOINT ["gridhelm"]

FROM base AS train
WORKDIR /src
RUN pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
    && pip install --constraint constraints.txt ".[train]"
WORKDIR /data
USER gridhelm

# The last stage is the default. It refuses to start without GRIDHELM_API_KEYS.
FROM base AS serve
ENV GRIDHELM_HOST=0.0.0.0 GRIDHELM_PORT=8000 GRIDHELM_DATABASE_URL=sqlite:////data/decisions.db
USER gridhelm
VOLUME ["/data", "/models"]
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD python -c "import httpx; httpx.get('http://127.0.0.1:$GRIDHELM_PORT/readyz', trust_env=False).raise_for_status()"
CMD ["serve"]
