apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddle-controller
  namespace: paddle-controller
spec:
  # One replica is the leader, and the other is a standby.
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: paddle-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddle-controller}
    spec:
      serviceAccountName: paddle-controller
      priorityClassName: paddle-servers
      # The variables for Services would start with PADDLE_, and could be mistaken for settings.
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # Spreading is only preferred, so that a single-node cluster can run and upgrade both replicas.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: paddle-controller}
          matchLabelKeys: [pod-template-hash]
      # The zone is not a second constraint above, because kube-scheduler would then not spread at all over
      # nodes that have no zone label.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: paddle-controller}
      # There is no fsGroup, because the kubelet would walk the whole shared volume to change its group.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: paddlecloud
          command: [paddle-controller]
          envFrom:
            - configMapRef: {name: paddle-settings}
            # This holds PADDLE_PACKAGE_INDEX, if that has a password in it.
            - secretRef: {name: paddle-package-index, optional: true}
          env:
            - {name: PADDLE_STORAGE_DIR, value: /storage}
            # A server listens on IPv4 and IPv6, unless settings.env gives it another host.
            - {name: PADDLE_METRICS_HOST, value: "::"}
            - {name: PADDLE_METRICS_PORT, value: "9090"}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: storage, mountPath: /storage}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: storage
          persistentVolumeClaim: {claimName: paddle-storage}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddle-controller
  namespace: paddle-controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: paddle-controller}
