apiVersion: v1
kind: ServiceAccount
metadata:
  name: paddle-proxy
  namespace: paddle-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddle-proxy
  namespace: paddle-system
rules:
  # Accounts are stored as Secrets, and the policy as ConfigMaps.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [paddle-reader]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddle-proxy
  namespace: paddle-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddle-proxy}
subjects:
  - {kind: ServiceAccount, name: paddle-proxy, namespace: paddle-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-proxy
rules:
  # This lets the proxy put the user's name in the API server's own audit log.
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/paddle-user]
    verbs: [impersonate]
  # The proxy reads the tenants' role, so that discovery and `auth can-i` promise no more than it allows.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [paddle-tenant]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: paddle-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddle-proxy}
subjects:
  - {kind: ServiceAccount, name: paddle-proxy, namespace: paddle-system}
---
# This identity lists across namespaces. It may not read pods or events, which would expose kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-reader
rules:
  - apiGroups: [paddlepaddle.org]
    resources: [trainingjobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: paddle-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddle-reader}
subjects:
  - {kind: ServiceAccount, name: paddle-reader, namespace: paddle-system}
