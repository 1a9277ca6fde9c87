apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "unless.name" . }}
  labels:
    {{- include "unless.labels" . | nindent 4 }}
data:
  unless.toml: {{ .Values.config | toJson }}
