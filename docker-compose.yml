# The server on :8000, Prometheus on :9090 and Grafana on :3000, all on loopback.
# `--profile gpu` adds a server on the GPU, on :8001.
name: lookonce

x-server: &server
  environment:
    - LOOKONCE_API_KEY
    # The names that Prometheus uses. `localhost` and addresses are always allowed.
    - LOOKONCE_ALLOW_HOST=${LOOKONCE_ALLOW_HOST:-} lookonce lookonce-gpu
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s

services:
  lookonce:
    <<: *server
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [cache:/cache, data:/data]

  lookonce-gpu:
    <<: *server
    profiles: [gpu]
    build: {context: ., target: cuda}
    ports: ["127.0.0.1:8001:8000"]
    # A server locks its store, so each has its own.
    volumes: [cache:/cache, data-gpu:/data]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    configs: [{source: api_key, target: /etc/api_key}]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    # Anyone who reaches the port may look, and there is no account whose password could be guessed.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lookonce.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

configs:
  api_key:
    content: ${LOOKONCE_API_KEY:-none}

volumes:
  cache:
  data:
  data-gpu:
  prometheus:
