apiVersion: v1
kind: Service
metadata:
  name: gpucompat
spec:
  selector: {app.kubernetes.io/name: gpucompat-service}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpucompat
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gpucompat-service}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucompat-service}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set variables that start with GPUCOMPAT_, after the Service's name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          image: gpucompat
          args: [serve, --drain, "10", --log-format, json]
          env:
            - {name: GPUCOMPAT_LISTEN, value: "0.0.0.0:50051"}
            - {name: GPUCOMPAT_HTTP, value: "0.0.0.0:8443"}
            - {name: GPUCOMPAT_SERVE_TLS_CERT, value: /etc/gpucompat/tls/tls.crt}
            - {name: GPUCOMPAT_SERVE_TLS_KEY, value: /etc/gpucompat/tls/tls.key}
            - name: GPUCOMPAT_DATABASE
              valueFrom:
                secretKeyRef: {name: gpucompat-database, key: url}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: https, containerPort: 8443}
          # The first start fills the database.
          startupProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/gpucompat}
            - {name: tls, mountPath: /etc/gpucompat/tls, readOnly: true}
      volumes:
        - {name: home, emptyDir: {}}
        - name: tls
          secret: {secretName: gpucompat-tls}
