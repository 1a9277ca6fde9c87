{{- if eq (int .Values.nodes) 3 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "unless.name" . }}
  labels:
    {{- include "unless.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "unless.selector" . | nindent 6 }}
{{- end }}
