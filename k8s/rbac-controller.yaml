apiVersion: v1
kind: ServiceAccount
metadata:
  name: paddle-controller
  namespace: paddle-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-controller
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # The default class decides which of other workloads' pods a job can preempt.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # A RuntimeClass adds to what a job's pods need of a node.
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, create, patch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch, create, patch]
  # A binding's role cannot be changed, so a wrong binding must be deleted and created again.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [paddle-tenant, paddle-secret-writer, paddle-impersonator]
    verbs: [delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [paddle-tenant, paddle-secret-writer, paddle-impersonator]
    verbs: [bind]
  - apiGroups: [paddlepaddle.org]
    resources: [trainingjobs]
    verbs: [list, watch, patch, delete]
  - apiGroups: [paddlepaddle.org]
    resources: [trainingjobs/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, configmaps]
    verbs: [create]
  # This ConfigMap says which Secret holds each key of a job secret. It holds no values.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [paddle-credentials]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: paddle-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddle-controller}
subjects:
  - {kind: ServiceAccount, name: paddle-controller, namespace: paddle-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddle-controller
  namespace: paddle-system
rules:
  # The controller reads accounts, annotates each with its status, and deletes a removed account's Secret
  # once its namespace is gone.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddle-controller
  namespace: paddle-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddle-controller}
subjects:
  - {kind: ServiceAccount, name: paddle-controller, namespace: paddle-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddle-controller
  namespace: paddle-controller
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddle-controller
  namespace: paddle-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddle-controller}
subjects:
  - {kind: ServiceAccount, name: paddle-controller, namespace: paddle-controller}
