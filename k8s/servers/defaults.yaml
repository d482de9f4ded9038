# The default of each setting that site/settings.env may leave out, as one from an earlier release does.
# kustomize merges that file over these values. It reads this ConfigMap itself, and does not apply it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: paddle-values
  annotations: {config.kubernetes.io/local-config: "true"}
data:
  PADDLE_HOST: "::"
  PADDLE_METRICS_HOST: "::"
  PADDLE_DNS_PORT: "53"
  PADDLE_PATH_PREFIX: /
  GATEWAY_NAME: my-gateway
  GATEWAY_NAMESPACE: gateway-system
  GATEWAY_LISTENER: https
  CEPH_DRIVER: cephfs.csi.ceph.com
  # A list of mount options cannot hold an empty one, and this one changes nothing.
  PADDLE_MOUNT_OPTION: rw
