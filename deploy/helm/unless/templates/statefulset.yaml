{{- include "unless.checkNodes" . }}
{{- $name := include "unless.name" . }}
{{- $clustered := eq (int .Values.nodes) 3 }}
{{- $image := required "image is needed. None is published, so build and push one: docker build -f deploy/Dockerfile -t REGISTRY/unless:TAG ." .Values.image }}
{{- $secret := required "secretName is needed. Make the Secret with: kubectl create secret generic NAME --from-literal=UNLESS_TOKEN=$(openssl rand -hex 32) --from-literal=UNLESS_CLUSTER_SECRET=$(openssl rand -hex 32)" .Values.secretName }}
{{- if ne (empty .Values.restore.file) (empty .Values.restore.volume) }}
{{- fail "restore.file and restore.volume go together" }}
{{- end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecretName) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "unless.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.nodes }}
  serviceName: {{ $name }}-peers
  # No node gets ready alone, so all must start at once. An update still takes one at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  minReadySeconds: 10
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  selector:
    matchLabels:
      {{- include "unless.selector" . | nindent 6 }}
      # A selector cannot change, so Kubernetes refuses another number of nodes even where Helm cannot look it up.
      unless/nodes: {{ .Values.nodes | quote }}
  template:
    metadata:
      labels:
        {{- include "unless.selector" . | nindent 8 }}
        unless/nodes: {{ .Values.nodes | quote }}
      annotations:
        unless/config-checksum: {{ .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Beside the deliveries, it covers the sleep before the stop, the last requests and the broker's close.
      terminationGracePeriodSeconds: {{ add .Values.shutdownTimeoutSeconds 45 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- if $clustered }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ .Values.topologyKey | quote }}
              labelSelector:
                matchLabels:
                  {{- include "unless.selector" . | nindent 18 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "initContainers" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: unless
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --data=/data
            - --listen=0.0.0.0:7420
            - --config=/etc/unless/unless.toml
            - --shutdown-timeout={{ .Values.shutdownTimeoutSeconds }}s
            {{- if $clustered }}
            - --peer-listen=0.0.0.0:7421
            - --peers={{ include "unless.peers" . }}
            {{- end }}
            {{- if .Values.tlsSecretName }}
            - --tls-cert=/etc/unless-tls/tls.crt
            - --tls-key=/etc/unless-tls/tls.key
            {{- end }}
            {{- with .Values.restore.file }}
            - {{ printf "--restore=/restore/%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ $secret | quote }}
          env:
            # These are named, so that Kubernetes says which key the Secret lacks.
            {{- range $key := ternary (list "UNLESS_TOKEN" "UNLESS_CLUSTER_SECRET") (list "UNLESS_TOKEN") $clustered }}
            - name: {{ $key }}
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: {{ $key }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: api
              containerPort: 7420
            {{- if $clustered }}
            - name: peers
              containerPort: 7421
            {{- end }}
          livenessProbe:
            httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            # Requests still arrive until every proxy has dropped the pod's address.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/unless, readOnly: true}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /etc/unless-tls, readOnly: true}
            {{- end }}
            {{- if .Values.restore.file }}
            - {name: restore, mountPath: /restore, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          configMap:
            name: {{ $name }}
        {{- with .Values.tlsSecretName }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- with .Values.restore.volume }}
        - name: restore
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
