apiVersion: batch/v1
kind: CronJob
metadata:
  name: gpucompat-crawl
spec:
  schedule: 17 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: crawler
              image: gpucompat
              args: [crawl, --quiet]
              env:
                - name: GPUCOMPAT_DATABASE
                  valueFrom:
                    secretKeyRef: {name: gpucompat-database, key: url}
              resources:
                requests: {cpu: 250m, memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: home, mountPath: /var/lib/gpucompat}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: home, emptyDir: {}}
            - {name: tmp, emptyDir: {}}
