apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {app.kubernetes.io/part-of: paddlecloud}
spec:
  parentRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: GATEWAY_NAME
      namespace: GATEWAY_NAMESPACE
      # With no listener named, the route would also take users' tokens over the Gateway's plain HTTP.
      sectionName: GATEWAY_LISTENER
  hostnames: [PUBLIC_HOST]
  rules:
    - matches:
        - path: {type: PathPrefix, value: /}
      # Zero turns a timeout off. A watch, a log or a shell may stay open for hours.
      timeouts: {request: 0s, backendRequest: 0s}
      backendRefs:
        - {group: "", kind: Service, name: paddle-proxy, port: 443, weight: 1}
---
# The proxy speaks only TLS. The Gateway checks its certificate against ca.crt in this ConfigMap.
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {app.kubernetes.io/part-of: paddlecloud}
spec:
  targetRefs:
    - {group: "", kind: Service, name: paddle-proxy, sectionName: https}
  validation:
    hostname: PUBLIC_HOST
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: paddle-proxy-ca}
