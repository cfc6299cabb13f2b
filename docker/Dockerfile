FROM python:3.12.16-slim-trixie

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /app

COPY pyproject.toml constraints.txt README.md ./
COPY src src
RUN pip install --constraint constraints.txt ".[postgres,console,anthropic,google,mcp,a2a,notify,otel]" \
    && rm -r src \
    && useradd --uid 10001 --create-home agentturn \
    && install --directory --owner agentturn /data

COPY worker.py starter.py hotel.py ./
COPY agents agents
COPY activities activities
COPY workflows workflows

# Where the example agents keep their orders and files.
ENV ORDERS_DATABASE=/data/orders.db CODING_ROOT=/data/workspace
USER 10001
CMD ["python", "worker.py"]
