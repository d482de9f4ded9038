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
# Bound to the proxy in each tenant's namespace, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-impersonator
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [paddle-tenant]
    verbs: [impersonate]
