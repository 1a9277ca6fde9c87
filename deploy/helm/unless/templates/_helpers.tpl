{{/* A StatefulSet's name must leave room for the suffix of a label that Kubernetes makes from it. */}}
{{- define "unless.name" -}}
{{- if contains "unless" .Release.Name -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ printf "%s-unless" .Release.Name | trunc 52 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{- define "unless.selector" -}}
app.kubernetes.io/name: unless
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "unless.labels" -}}
{{ include "unless.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "unless.peers" -}}
{{- $name := include "unless.name" . -}}
{{- range $i := until 3 -}}
{{ if $i }},{{ end }}{{ $name }}-{{ $i }}.{{ $name }}-peers.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}:7421
{{- end -}}
{{- end }}

{{- define "unless.checkNodes" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "unless.name" .) -}}
{{- $installed := dig "spec" "selector" "matchLabels" "unless/nodes" "" . -}}
{{- if ne $installed (toString $.Values.nodes) -}}
{{- fail (printf "this release was installed with nodes=%s, and its volumes do not fit nodes=%v. To move, run `unless backup --final FILE`, and install a new release with restore.file and restore.volume" $installed $.Values.nodes) -}}
{{- end -}}
{{- end -}}
{{- end }}
