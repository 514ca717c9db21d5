# `kubectl apply -k deploy/kubernetes`, once the Secret and the ConfigMap in docs/kubernetes.md are there.
resources: [gateway.yaml, sandboxes.yaml]
images:
  - name: smartperfetto/gateway
    newName: smartperfetto/gateway  # put your registry in front
    newTag: 0.1.0
