# Creates the PersistentVolumes that the servers' claims wait for. The controller cannot do that itself, because
# its pod does not start before its claim is bound.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddle-server-volumes
  namespace: paddle-controller
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: paddle-server-volumes}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddle-server-volumes}
    spec:
      serviceAccountName: paddle-controller
      priorityClassName: paddle-servers
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: volumes
          image: paddlecloud
          command: [python, -m, paddle_controller.tenants.server_volumes]
          envFrom:
            - configMapRef: {name: paddle-settings}
          env: []
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Mi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: paddle-server-volumes
  namespace: paddle-controller
  labels: {app.kubernetes.io/part-of: paddlecloud}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: paddle-server-volumes}
  policyTypes: [Ingress, Egress]
  egress:
    # API_SERVER_PORT replaces the first port. 443 is for the API server's Service.
    - ports: [{port: 6443}, {port: 443}]
