apiVersion: v1
kind: Service
metadata:
  {{- include "ropewalk.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/component" "api")) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "ropewalk.selector" . | nindent 4 }}
  ports:
    {{- include "ropewalk.ports" . | nindent 4 }}
---
# Its name resolves to every ready pod, so that a gRPC client can balance each request.
apiVersion: v1
kind: Service
metadata:
  {{- include "ropewalk.metadata" (dict "root" . "suffix" "-headless" "labels" (dict "app.kubernetes.io/component" "pods")) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "ropewalk.selector" . | nindent 4 }}
  ports:
    {{- include "ropewalk.ports" . | nindent 4 }}
    - {name: status, port: 8001, appProtocol: http}
