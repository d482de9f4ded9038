# This role is the most that any policy can grant in a tenant's namespace. The controller binds it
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
# The proxy uses this role for `paddlectl registry` and `paddlectl secret`. It may not get, list or watch
# Secrets. It may not patch them either, because the response to a patch holds the stored data.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-secret-writer
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  # This ConfigMap lists the Secrets that the proxy created. `create` can be limited to one name here, because
  # the proxy creates it by server-side apply, whose request names the object.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [paddle-credentials]
    verbs: [get, create, patch]
---
# This role is bound to the proxy in each tenant's namespace, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddle-impersonator
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [paddle-tenant, paddle-secret-writer]
    verbs: [impersonate]
