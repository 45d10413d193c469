{{- if .Values.inferencePool.enabled }}
{{- if .Values.secrets.clientCa }}
{{- fail "the router scrapes the HTTP port with no certificate, so inferencePool excludes secrets.clientCa" }}
{{- end }}
{{- $name := include "ropewalk.name" . }}
{{- $metadata := include "ropewalk.metadata" (dict "root" . "suffix" "-router") }}
{{- $selector := dict "app.kubernetes.io/name" "ropewalk-router" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- $config := tpl (.Files.Get "files/router.yaml") . }}
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  {{- include "ropewalk.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ropewalk.selector" . | nindent 6 }}
  targetPorts: [{number: 8000}]
  endpointPickerRef:
    name: {{ $name }}-router
    port: {number: 9002}
    failureMode: {{ .Values.inferencePool.failureMode }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- $metadata | nindent 2 }}
data:
  router.yaml: | {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {{ $selector }}
  ports: [{name: grpc-ext-proc, port: 9002, appProtocol: kubernetes.io/h2c}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- $metadata | nindent 2 }}
spec:
  # It remembers which pod has seen which prefix, so there is one.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ $selector }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }}
    spec:
      serviceAccountName: {{ $name }}-router
      containers:
        - name: router
          image: {{ .Values.inferencePool.router.image | quote }}
          args:
            - --pool-name={{ $name }}
            - --pool-namespace={{ .Release.Namespace }}
            - --config-file=/config/router.yaml
            - --grpc-health-port=9003
            - --tracing=false
          readinessProbe:
            grpc: {port: 9003, service: inference-extension}
          resources: {{ toJson .Values.inferencePool.router.resources }}
          securityContext:
            {{- include "ropewalk.containerSecurity" . | nindent 12 }}
          volumeMounts: [{name: config, mountPath: /config, readOnly: true}]
      volumes:
        - name: config
          configMap: {name: {{ $name }}-router}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: [get, list, watch]}
  - apiGroups: [llm-d.ai, inference.networking.x-k8s.io]
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-router}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-router, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
