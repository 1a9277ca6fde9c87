apiVersion: v1
kind: Service
metadata:
  name: {{ include "unless.name" . }}
  labels:
    {{- include "unless.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "unless.selector" . | nindent 4 }}
  ports:
    - name: api
      port: 7420
      targetPort: api
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "unless.name" . }}-peers
  labels:
    {{- include "unless.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A node gets ready only after it has found its peers by these names.
  publishNotReadyAddresses: true
  selector:
    {{- include "unless.selector" . | nindent 4 }}
  ports:
    - name: peers
      port: 7421
