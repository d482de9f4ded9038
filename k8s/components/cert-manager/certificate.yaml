# cert-manager renews the Secret, and the proxy reads it again without a restart.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: paddle-proxy
  namespace: paddle-system
  labels: {app.kubernetes.io/part-of: paddlecloud}
spec:
  secretName: paddle-proxy-tls
  dnsNames: [PUBLIC_HOST]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {group: cert-manager.io, kind: ClusterIssuer, name: CLUSTER_ISSUER}
