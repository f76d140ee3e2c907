# yaml-language-server: $schema=../../manifest.schema.json
tools:
  inventory: {}
  middleware:
    inventory-policy:
      component: my-app:policy
    audit:
      component: my-app:policy

agents:
  AssistantAgent:
    tools:
      inventory:
        middleware:
          - name: inventory-policy
            parameters: { maxAdjust: 100 }

environments:
  local:
    tools:
      middleware: [audit]
