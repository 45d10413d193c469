# docker compose -f deploy/compose.yaml up
# Every port is published on loopback alone, since nothing here asks for a password.
name: ropewalk

services:
  ropewalk:
    build: {context: .., target: cpu}
    image: ropewalk:0.1.0
    environment:
      ROPEWALK_MODEL: ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      ROPEWALK_LOG_FORMAT: json
      HF_TOKEN:
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8000:8000"]
    volumes: ["models:/models"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 130s  # longer than --drain-timeout
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/ropewalk/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ropewalk.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/ropewalk.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/ropewalk.yml:ro
      - ./helm/ropewalk/files/dashboard.json:/etc/grafana/dashboards/ropewalk.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  models:
  prometheus:
