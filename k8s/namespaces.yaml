# The proxy, the accounts and the policy.
apiVersion: v1
kind: Namespace
metadata:
  name: paddle-system
---
# The controller lives apart: whoever may write Secrets in a namespace can get a token for any
# ServiceAccount in it, and the proxy writes Secrets in paddle-system.
apiVersion: v1
kind: Namespace
metadata:
  name: paddle-controller
