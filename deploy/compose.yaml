# Untested: it has never been started. It listens on loopback, for the host's nginx.
name: tokentell

services:
  tokentell:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      TOKENTELL_CONFIG: /etc/tokentell/tokentell.toml
      TOKENTELL_DATABASE_URL: postgresql://tokentell@postgres/tokentell
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in deploy/.env}
      TOKENTELL_ADMIN_KEY: ${TOKENTELL_ADMIN_KEY:-}
      TOKENTELL_METRICS_TOKEN: ${TOKENTELL_METRICS_TOKEN:-}
    volumes:
      - ./tokentell.toml:/etc/tokentell/tokentell.toml:ro
      - models:/var/lib/tokentell
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      postgres:
        condition: service_healthy
    stop_grace_period: 130s
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: tokentell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tokentell]
      interval: 5s
    restart: unless-stopped

volumes:
  database:
  models:
