# Traefik connects to a pod's address, which the proxy's certificate does not name. This tells it which name to
# check, and which CA to trust. It skips a source that has no ca.crt, and with neither it trusts the public CAs.
apiVersion: traefik.io/v1alpha1
kind: ServersTransport
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {app.kubernetes.io/part-of: paddlecloud}
spec:
  serverName: PUBLIC_HOST
  rootCAs:
    # cert-manager puts a private issuer's CA here.
    - secret: paddle-proxy-tls
    - configMap: paddle-proxy-ca
