# This namespace holds the proxy, the accounts and the policy.
apiVersion: v1
kind: Namespace
metadata:
  name: paddle-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# The controller has its own namespace. Anyone who may write Secrets in a namespace can get a token for any
# ServiceAccount in it, and the proxy writes Secrets in paddle-system.
apiVersion: v1
kind: Namespace
metadata:
  name: paddle-controller
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
