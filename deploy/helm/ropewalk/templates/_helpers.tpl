{{/* Short enough for any suffix. It always holds "ropewalk", by which the alerts find the job. */}}
{{- define "ropewalk.name" -}}
{{- $release := .Release.Name | replace "." "-" | trunc 44 | trimSuffix "-" -}}
{{- if hasPrefix "ropewalk" $release }}{{ $release }}{{ else }}ropewalk-{{ $release }}{{ end -}}
{{- end }}

{{- define "ropewalk.selector" -}}
app.kubernetes.io/name: ropewalk
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, and optionally a suffix for the name and more labels. */}}
{{- define "ropewalk.metadata" -}}
name: {{ include "ropewalk.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "ropewalk.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* The server's config file. */}}
{{- define "ropewalk.config" -}}
{{- /* A client looks for new pods only when a connection closes. */ -}}
{{- $config := dict "log-format" "json" "max-connection-age" 300 -}}
{{- range $key, $value := .Values.settings }}
  {{- $_ := set $config (replace "_" "-" $key) $value }}
{{- end }}
{{- if not (or (hasKey $config "models") (hasKey $config "model")) }}
  {{- $_ := set $config "model" .Values.model }}
{{- end }}
{{- $fixed := dict "host" "0.0.0.0" "grpc-port" 50051 "http-port" 8000 "status-port" 8001
    "shutdown-delay" .Values.shutdown.delaySeconds "drain-timeout" .Values.shutdown.drainSeconds }}
{{- with .Values.secrets }}
  {{- if .apiKeys }}{{ $_ := set $fixed "api-keys-file" "/etc/ropewalk/apikeys/api-keys" }}{{ end }}
  {{- if .tls }}
    {{- $_ := set $fixed "tls-cert" "/etc/ropewalk/tls/tls.crt" }}
    {{- $_ := set $fixed "tls-key" "/etc/ropewalk/tls/tls.key" }}
  {{- end }}
  {{- if .clientCa }}
    {{- $_ := required "secrets.clientCa needs secrets.tls" .tls }}
    {{- $_ := set $fixed "tls-client-ca" "/etc/ropewalk/clientca/ca.crt" }}
  {{- end }}
{{- end }}
{{- range $key, $value := $fixed }}
  {{- if hasKey $config $key }}
    {{- fail (printf "settings.%s is set by the chart; see its values.yaml" $key) }}
  {{- end }}
  {{- $_ := set $config $key $value }}
{{- end }}
{{- if or (hasKey $config "api-key") (hasKey $config "admin-api-key") }}
  {{- fail "settings go into a ConfigMap; put API keys in the Secret that secrets.apiKeys names" }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* The kubelet's gRPC probe cannot use TLS, so with TLS it asks the plain status port. */}}
{{- define "ropewalk.probe" -}}
{{- if .root.Values.secrets.tls -}}
httpGet: {path: {{ .path }}, port: status}
{{- else -}}
grpc: {port: 50051, service: {{ .service | quote }}}
{{- end }}
timeoutSeconds: 3
{{- end }}

{{- define "ropewalk.ports" -}}
{{- $tls := .Values.secrets.tls -}}
- {name: grpc, port: 50051, appProtocol: {{ if $tls }}https{{ else }}kubernetes.io/h2c{{ end }}}
- {name: http, port: 8000, appProtocol: {{ if $tls }}https{{ else }}http{{ end }}}
{{- end }}

{{- define "ropewalk.containerSecurity" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}
