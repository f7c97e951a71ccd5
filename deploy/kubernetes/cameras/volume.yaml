# The store of events, and the alerts' pictures. SQLite needs a disk, and not a network share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lookonce
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
