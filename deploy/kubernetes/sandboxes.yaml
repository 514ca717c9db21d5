# Sandboxes have a namespace of their own. Keep secrets out of it: whoever may create a pod there can read them.
apiVersion: v1
kind: Namespace
metadata:
  name: smartperfetto-sandboxes
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: sandboxes, namespace: smartperfetto-sandboxes}
spec:
  hard: {pods: "256", secrets: "0", persistentvolumeclaims: "0"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: smartperfetto-sandboxes}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The control pod is given no data and runs only the probe. It shows that the gateway's canary can be reached.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: control-to-canary, namespace: smartperfetto-sandboxes}
spec:
  podSelector:
    matchLabels: {smartperfetto/role: control}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: smartperfetto}
          podSelector:
            matchLabels: {app.kubernetes.io/name: smartperfetto-gateway}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gateway, namespace: smartperfetto-sandboxes}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]  # a WebSocket starts as a GET
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gateway, namespace: smartperfetto-sandboxes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gateway}
subjects:
  - {kind: ServiceAccount, name: gateway, namespace: smartperfetto}
