# cp docker/.env.example docker/.env, fill it in, and then:
#   docker compose -f docker/compose.yaml up --build
name: agentturn

x-agentturn: &agentturn
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  TEMPORAL_ADDRESS: ${TEMPORAL_ADDRESS:-temporal:7233}
  # A name without a value is passed on if it is set.
  TEMPORAL_NAMESPACE:
  TEMPORAL_API_KEY:
  TEMPORAL_TLS:
  TEMPORAL_TLS_CLIENT_CERT_DATA:
  TEMPORAL_TLS_CLIENT_KEY_DATA:
  TEMPORAL_TLS_SERVER_CA_CERT_DATA:
  TEMPORAL_TLS_SERVER_NAME:
  AGENTTURN_DATABASE_URL: postgresql://agentturn:${POSTGRES_PASSWORD:?Set it in docker/.env}@postgres/agentturn
  AGENTTURN_SECRET_KEY:
  AGENTTURN_LOG_FORMAT: json

services:
  postgres:
    image: postgres:17.11-trixie
    restart: unless-stopped
    environment:
      POSTGRES_USER: agentturn
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in docker/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentturn]
      interval: 2s
      retries: 30

  # Temporal's single-process server, with its Web UI. For production, point TEMPORAL_ADDRESS at a
  # cluster or at Temporal Cloud, and start with `--scale temporal=0`.
  temporal:
    image: temporalio/temporal:${TEMPORAL_CLI_VERSION:-1.7.0}
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --port=7233
      - --ui-port=8233
      - --db-filename=/home/temporal/temporal.db
      - --search-attribute=AgentTurnAgent=Keyword
      - --search-attribute=AgentTurnStatus=Keyword
      - --search-attribute=AgentTurnConversation=Keyword
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    volumes: [temporal:/home/temporal]
    healthcheck:
      # The server has no option for retention, and by default keeps a closed workflow for one day.
      test:
        - CMD-SHELL
        - >-
          temporal operator namespace describe --namespace default | grep RetentionTtl | grep -qv ' 24h'
          || temporal operator namespace update --namespace default --retention 720h
      interval: 2s
      retries: 30

  worker:
    <<: *agentturn
    command: [python, worker.py]
    deploy:
      replicas: 3
    environment:
      <<: *settings
      AGENTTURN_HEALTH_PORT: "8080"
      AGENTTURN_MODEL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      GOOGLE_API_KEY:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      SHOP_WEBHOOKS:
    volumes: [data:/data]
    stop_grace_period: 50s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 60s
    depends_on:
      postgres: {condition: service_healthy}
      temporal: {condition: service_healthy}

  console:
    <<: *agentturn
    command: [agentturn, console, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      AGENTTURN_CONSOLE_TOKENS: ${AGENTTURN_CONSOLE_TOKENS:?Set it in docker/.env}
      AGENTTURN_TEMPORAL_UI_URL: ${AGENTTURN_TEMPORAL_UI_URL:-http://127.0.0.1:8233}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      worker: {condition: service_healthy}

volumes:
  postgres:
  temporal:
  data:
