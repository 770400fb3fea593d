apiVersion: v1
kind: Service
metadata:
  name: aiperf-operator-results
  labels: &labels
    app.kubernetes.io/name: aiperf-operator
    app.kubernetes.io/part-of: aiperf-operator
spec:
  selector: *labels
  ports:
  - {name: https, port: 9443, targetPort: https}
  - {name: http, port: 8080, targetPort: http}  # only for the uploads of jobs that 0.1.0 started
