apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddle-proxy
  namespace: paddle-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: paddle-proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddle-proxy}
    spec:
      serviceAccountName: paddle-proxy
      priorityClassName: paddle-servers
      # The variables for Services would start with PADDLE_, and could be mistaken for settings.
      enableServiceLinks: false
      # This must be more than twice PADDLE_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 60
      nodeSelector: {kubernetes.io/os: linux}
      # Spreading is only preferred, so that a single-node cluster can run and upgrade both replicas.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: paddle-proxy}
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
                  matchLabels: {app.kubernetes.io/name: paddle-proxy}
      # There is no fsGroup, because the kubelet would walk the whole shared volume to change its group.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: proxy
          image: paddlecloud
          command: [paddle-proxy, serve]
          envFrom:
            - configMapRef: {name: paddle-settings}
          env:
            - {name: PADDLE_STORAGE_DIR, value: /storage}
            # A server listens on IPv4 and IPv6, unless settings.env gives it another host.
            - {name: PADDLE_METRICS_HOST, value: "::"}
            - {name: PADDLE_METRICS_PORT, value: "9090"}
            - {name: PADDLE_HOST, value: "::"}
            - {name: PADDLE_PORT, value: "8443"}
            - {name: PADDLE_TLS_CERT, value: /etc/paddle/tls/tls.crt}
            - {name: PADDLE_TLS_KEY, value: /etc/paddle/tls/tls.key}
          ports:
            - {name: https, containerPort: 8443}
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
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: storage, mountPath: /storage}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/paddle/tls, readOnly: true}
            - {name: authorities, mountPath: /etc/paddle/authorities, readOnly: true}
            - {name: console, mountPath: /etc/paddle/console, readOnly: true}
      volumes:
        - name: storage
          persistentVolumeClaim: {claimName: paddle-storage}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        - name: tls
          secret: {secretName: paddle-proxy-tls}
        # This ConfigMap holds the files for options that name a CA file.
        - name: authorities
          configMap: {name: paddle-authorities, optional: true}
        # This Secret holds the mail server's password and the OIDC clients' secrets.
        - name: console
          secret: {secretName: paddle-console, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddle-proxy
  namespace: paddle-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: paddle-proxy}
---
apiVersion: v1
kind: Service
metadata:
  name: paddle-proxy
  namespace: paddle-system
spec:
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: paddle-proxy}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
