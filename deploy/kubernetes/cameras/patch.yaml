# One server locks the store, so there is one pod, and the old one ends before a new one starts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lookonce
spec:
  replicas: 1
  strategy: {type: Recreate, rollingUpdate: null}
  template:
    spec:
      # The volume is made writable for the image's user.
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: lookonce
          env:
            - {name: LOOKONCE_CONFIG, value: /config/lookonce.yaml}
          volumeMounts:
            - {name: data, mountPath: /data}
            # The whole folder: a file that is mounted with `subPath` never changes.
            - {name: config, mountPath: /config}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: lookonce}
        # A Secret, because cameras' URLs hold passwords.
        - name: config
          secret: {secretName: lookonce-config}
---
$patch: delete
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: lookonce
