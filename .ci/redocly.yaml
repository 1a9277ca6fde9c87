# The rules for server/openapi.json. Each finding is an error.
extends: [recommended-strict]
telemetry: off
rules:
  # Each operation gives its errors as the "default" response, which this rule does not count.
  operation-4xx-response: off
  # OpenAPI 3.0 cannot refer to the schema of a server-sent event, so StreamEvent looks unused.
  no-unused-components: off
