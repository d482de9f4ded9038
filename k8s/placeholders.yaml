# With --autoscale, this namespace holds the pods that show waiting jobs' demand to an autoscaler.
# None of them ever gets a node.
apiVersion: v1
kind: Namespace
metadata:
  name: paddle-placeholders
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddle-controller
  namespace: paddle-placeholders
rules:
  # The controller marks each placeholder as unschedulable.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddle-controller
  namespace: paddle-placeholders
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddle-controller}
subjects:
  - {kind: ServiceAccount, name: paddle-controller, namespace: paddle-controller}
