# The ceiling: the most that any policy can grant in a tenant's namespace. The controller binds it
# there to the ServiceAccount name paddle-tenant, which the proxy impersonates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-tenant
rules:
  - apiGroups: [paddlepaddle.org]
    resources: [trainingjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [paddlepaddle.org]
    resources: [trainingjobs/status]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, events, resourcequotas, limitranges, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
---
# The second identity in each tenant, for `paddlectl registry` and `paddlectl secret`. It has no get, list
# or watch on Secrets, and no patch, whose answer would hold the stored data.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-secret-writer
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  # The list of the Secrets that it made. A create by server-side apply carries the name.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [paddle-credentials]
    verbs: [get, create, patch]
---
# Bound to the proxy in each tenant's namespace, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-impersonator
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [paddle-tenant, paddle-secret-writer]
    verbs: [impersonate]
