apiVersion: v2
name: unless
description: A server for cancellable delayed actions, on one node or three
type: application
version: 0.1.0
# A hook that sleeps without a shell needs this version.
kubeVersion: ">=1.30.0-0"
