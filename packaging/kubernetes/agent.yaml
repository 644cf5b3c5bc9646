apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpucompat-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpucompat-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpucompat-agent}
    spec:
      runtimeClassName: nvidia
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet creates a hostPath for root, and fsGroup does not apply to it.
        - name: own-home
          image: gpucompat
          command: [chown, "10001:10001", /var/lib/gpucompat]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/gpucompat}
      containers:
        - name: agent
          image: gpucompat
          args: [agent, --log-format, json]
          env:
            # The runtime shows every GPU. Asking for nvidia.com/gpu would take one from the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
            - {name: GPUCOMPAT_SERVER, value: "gpucompat.gpucompat.svc:50051"}
            - {name: GPUCOMPAT_TLS_CA, value: /etc/gpucompat/agent/ca.pem}
            - {name: GPUCOMPAT_TOKEN_FILE, value: /etc/gpucompat/agent/token}
            - {name: GPUCOMPAT_POOLS, value: kubernetes}
            - name: GPUCOMPAT_HOST_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          # No limit on memory: a probe that met it would look like a GPU's failure.
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/gpucompat}
            - {name: secrets, mountPath: /etc/gpucompat/agent, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # The credential must outlive the pod, as a name that has reported cannot enrol again.
        - name: home
          hostPath: {path: /var/lib/gpucompat-agent, type: DirectoryOrCreate}
        - name: secrets
          secret: {secretName: gpucompat-agent}
        - {name: tmp, emptyDir: {}}
