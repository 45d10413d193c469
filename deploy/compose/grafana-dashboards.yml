apiVersion: 1
providers:
  - name: ropewalk
    type: file
    options: {path: /etc/grafana/dashboards}
