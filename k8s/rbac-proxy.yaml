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
  # Accounts and the policy.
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
  # Puts the person's name in the API server's own audit log.
  - apiGroups: [authentication.k8s.io]
    resources: [userextras/paddle-user]
    verbs: [impersonate]
  # The proxy reads the ceiling, so that discovery and `auth can-i` promise nothing above it.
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
# Reads across namespaces. It has no right to pods or events, which would open kube-system.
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
