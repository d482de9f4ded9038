# These annotations are for ingress-nginx, and the traefik component adds what Traefik needs.
# Another Ingress controller needs the same four settings.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {app.kubernetes.io/part-of: paddlecloud}
  annotations:
    # The proxy speaks only TLS.
    nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    # Uploads are large, and the proxy must be able to refuse one before all of it is sent.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    # Each event of a watch and each line of a log must reach the client at once.
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-http-version: "1.1"
    # A watch, a log or a shell may be silent for hours.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"
spec:
  ingressClassName: INGRESS_CLASS
  tls:
    - hosts: [PUBLIC_HOST]
      secretName: paddle-proxy-tls
  rules:
    - host: PUBLIC_HOST
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: paddle-proxy
                port: {name: https}
