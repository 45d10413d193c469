{{- $gpus := int .Values.gpu.count }}
{{- $secrets := pick .Values.secrets "apiKeys" "tls" "clientCa" }}
{{- $ready := dict "root" . "path" "/readyz" "service" "" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ropewalk.metadata" (dict "root" .) | nindent 2 }}
data:
  config.yaml: |
    {{- include "ropewalk.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ropewalk.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    {{- /* A cluster seldom has a spare GPU for a surge. */}}
    rollingUpdate:
      maxSurge: {{ if $gpus }}0{{ else }}1{{ end }}
      maxUnavailable: {{ if $gpus }}1{{ else }}0{{ end }}
  selector:
    matchLabels:
      {{- include "ropewalk.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ropewalk.selector" . | nindent 8 }}
        llm-d.ai/engine-type: ropewalk
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ include "ropewalk.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # Service links would set variables such as ROPEWALK_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 }}
      securityContext:
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: ropewalk
          {{- $tag := .Values.image.tag | default (print .Chart.AppVersion (ternary "-cuda" "" (gt $gpus 0))) }}
          image: "{{ .Values.image.repository }}:{{ $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/ropewalk/config/config.yaml]
          {{- if or .Values.secrets.hubToken .Values.extraEnv }}
          env:
            {{- with .Values.secrets.hubToken }}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: token}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8000}
            - {name: status, containerPort: 8001}
          startupProbe:
            {{- include "ropewalk.probe" $ready | nindent 12 }}
            periodSeconds: 5
            failureThreshold: {{ div (add .Values.startupSeconds 4) 5 }}
          readinessProbe:
            {{- include "ropewalk.probe" $ready | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 2
          livenessProbe:
            {{- include "ropewalk.probe" (dict "root" . "path" "/healthz" "service" "liveness") | nindent 12 }}
            periodSeconds: 10
            failureThreshold: 3
          {{- $resources := deepCopy (.Values.resources | default dict) }}
          {{- if $gpus }}
          {{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resourceName $gpus)) }}
          {{- end }}
          resources:
            {{- toYaml $resources | nindent 12 }}
          securityContext:
            {{- include "ropewalk.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: config, mountPath: /etc/ropewalk/config, readOnly: true}
            {{- /* Whole folders: a subPath mount would not see a renewed Secret. */}}
            {{- range $kind, $name := $secrets }}{{ if $name }}
            - {name: {{ lower $kind }}, mountPath: /etc/ropewalk/{{ lower $kind }}, readOnly: true}
            {{- end }}{{ end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: models
          {{- if or .Values.modelVolume.existingClaim .Values.modelVolume.createClaim }}
          persistentVolumeClaim:
            claimName: {{ .Values.modelVolume.existingClaim | default (include "ropewalk.name" .) | quote }}
          {{- else }}
          emptyDir: {sizeLimit: {{ .Values.modelVolume.size | quote }}}
          {{- end }}
        - name: config
          configMap: {name: {{ include "ropewalk.name" . }}}
        {{- range $kind, $name := $secrets }}{{ if $name }}
        - name: {{ lower $kind }}
          secret: {secretName: {{ $name | quote }}}
        {{- end }}{{ end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "ropewalk.selector" . | nindent 14 }}
      {{- $tolerations := .Values.tolerations }}
      {{- if $gpus }}
      {{- $tolerations = append $tolerations (dict "key" .Values.gpu.resourceName "operator" "Exists" "effect" "NoSchedule") }}
      {{- end }}
      {{- $pullSecrets := list }}
      {{- range .Values.image.pullSecrets }}{{ $pullSecrets = append $pullSecrets (dict "name" .) }}{{ end }}
      {{- $optional := dict "tolerations" $tolerations "imagePullSecrets" $pullSecrets
          "nodeSelector" .Values.nodeSelector "affinity" .Values.affinity
          "priorityClassName" .Values.priorityClassName "runtimeClassName" .Values.gpu.runtimeClassName }}
      {{- range $field, $value := $optional }}{{ if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}{{ end }}
