# The node mounts the storage and sends the probes, so neither needs a rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddle-proxy
  namespace: paddle-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: paddle-proxy}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https}]
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchLabels: {paddlepaddle.org/monitoring: "true"}
  egress:
    # API_SERVER_PORT replaces the first port. 443 is for the API server's Service and an OIDC issuer.
    - ports: [{port: 6443}, {port: 443}]
    # These ports are for a mail server.
    - ports: [{port: 465}, {port: 587}]
    # DNS may be at any address, such as NodeLocal DNSCache's. PADDLE_DNS_PORT replaces the last two ports.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddle-controller
  namespace: paddle-controller
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: paddle-controller}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: metrics}]
      from:
        - namespaceSelector:
            matchLabels: {paddlepaddle.org/monitoring: "true"}
  egress:
    # API_SERVER_PORT replaces the first port. 443 is for the API server's Service.
    - ports: [{port: 6443}, {port: 443}]
    # DNS may be at any address, such as NodeLocal DNSCache's. PADDLE_DNS_PORT replaces the last two ports.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
