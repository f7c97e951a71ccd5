apiVersion: 1
providers:
  - name: lookonce
    options: {path: /etc/grafana/dashboards}
