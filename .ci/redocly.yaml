# The rules for server/openapi.json. Every finding is an error.
extends: [recommended-strict]
telemetry: off
