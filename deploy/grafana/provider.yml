apiVersion: 1
providers:
  - name: longhaul
    options: { path: /etc/grafana/dashboards }
