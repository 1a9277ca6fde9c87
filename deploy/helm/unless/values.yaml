# 1, or 3 for a cluster with three copies. It cannot change in a release: docs/deploying.md says how to move.
nodes: 1

# Required. No image is published, so build one from the root of the repository and push it:
#   docker build -f deploy/Dockerfile -t REGISTRY/unless:TAG . && docker push REGISTRY/unless:TAG
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required. The name of a Secret with UNLESS_TOKEN and, for three nodes, UNLESS_CLUSTER_SECRET.
# All its keys become variables, so it can also hold the secrets that the config names.
# The chart generates none, since a tool that renders it without the cluster would make new ones at every upgrade.
secretName: ""

# The text of unless.toml. A change restarts the pods, one at a time.
config: ""

# The name of a Secret of the type kubernetes.io/tls, to serve HTTPS.
tlsSecretName: ""

# Each node's volume. It outlasts the release.
storage:
  size: 10Gi
  # Empty means the cluster's default class.
  className: ""

# Fills a new release from a backup. Afterwards it does nothing, but clear it before you remove the file.
restore:
  # The backup's path within the volume. User or group 65532 must be able to read it.
  file: ""
  # Any source of a volume that every node can mount at once, such as {persistentVolumeClaim: {claimName: backups}}.
  # Or give {emptyDir: {}}, and one of initContainers that mounts the volume "restore" and fetches the file.
  volume: {}

# How long running deliveries may take when a pod stops. The grace period follows from it.
shutdownTimeoutSeconds: 20

# Three nodes get three values of this label, so that one fault takes only one copy.
topologyKey: kubernetes.io/hostname
clusterDomain: cluster.local

# With a limit on memory, also set GOMEMLIMIT somewhat below it, in env.
resources:
  requests:
    cpu: 250m
    memory: 512Mi

extraArgs: []
env: []
initContainers: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
