# Three replicas behind nginx, with PostgreSQL, Prometheus and Grafana. docs/fleet.md has the steps.
# The project's checks validate this file, but have no Docker engine to run it.
name: longhaul

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: longhaul
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env, in letters and digits}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, longhaul]
      interval: 2s
      retries: 30

  longhaul:
    build: { context: .., dockerfile: packaging/Dockerfile }
    restart: unless-stopped
    deploy: { replicas: 3 }
    # Longer than limits.shutdown_seconds.
    stop_grace_period: 40s
    environment:
      # The database is reached only inside this file's network.
      LONGHAUL_STORE: postgres://longhaul:${POSTGRES_PASSWORD}@postgres/longhaul?sslmode=disable
    depends_on:
      postgres: { condition: service_healthy }

  nginx:
    image: nginx:stable
    restart: unless-stopped
    # Give nginx a certificate before you publish this beyond loopback: calls carry provider keys.
    ports: ["127.0.0.1:7811:7811"]
    volumes: [./nginx.conf:/etc/nginx/nginx.conf:ro]
    depends_on:
      # nginx looks the replicas up when it starts.
      longhaul: { condition: service_started, restart: true }

  prometheus:
    image: prom/prometheus
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/longhaul.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/longhaul.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/longhaul.json:ro
      - grafana:/var/lib/grafana

secrets:
  metrics_token: { file: ./metrics_token }

volumes:
  postgres:
  prometheus:
  grafana:
